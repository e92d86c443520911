import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import javax.tools.ToolProvider;

/**
 * The work that the benchmarks measure. Reads orders, a line each, and answers each with one number. Run it with
 * -XX:CompileCommand=dontinline,Bench::descend, so that a level of depth is a frame on the stack.
 */
public class Bench {
    interface Work {
        double run() throws Exception;
    }

    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static final int[] GAPS = new int[1 << 20];
    static Object sink;
    static int levels;

    static double descend(int depth, Work work) throws Exception {
        double result = depth == 0 ? work.run() : descend(depth - 1, work);
        levels++;
        return result;
    }

    /** The median time, in nanoseconds, for which the thread was stopped. */
    static double pause(long nanoseconds) {
        int count = 0;
        for (long last = System.nanoTime(), end = last + nanoseconds; last < end; ) {
            long now = System.nanoTime();
            if (now - last > 1000 && count < GAPS.length) {
                GAPS[count++] = (int) Math.min(now - last, Integer.MAX_VALUE);
            }
            last = now;
        }
        Arrays.sort(GAPS, 0, count);
        return GAPS[count / 2];
    }

    /** The thread's CPU time, in nanoseconds, for allocating so many bytes. */
    static double allocate(long bytes) {
        long start = THREADS.getCurrentThreadCpuTime();
        for (long done = 0; done < bytes; done += 256) {
            sink = new byte[240];
        }
        return THREADS.getCurrentThreadCpuTime() - start;
    }

    /** The same for compiling all the sources in a directory so many times. */
    static double compile(Path directory, long times) throws Exception {
        List<String> arguments = new ArrayList<>(Arrays.asList("-proc:none", "-d", directory.resolve("out").toString()));
        try (Stream<Path> files = Files.list(directory)) {
            files.map(Path::toString).filter(name -> name.endsWith(".java")).forEach(arguments::add);
        }
        long start = THREADS.getCurrentThreadCpuTime();
        for (long i = 0; i < times; i++) {
            if (ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments.toArray(new String[0])) != 0) {
                throw new IllegalStateException("javac failed");
            }
        }
        return THREADS.getCurrentThreadCpuTime() - start;
    }

    static double park(long threads) {
        for (long i = 0; i < threads; i++) {
            Thread thread = new Thread(null, () -> {
                while (true) {
                    LockSupport.park();
                }
            }, "parked-" + i, 256 << 10);
            thread.setDaemon(true);
            thread.start();
        }
        return threads;
    }

    static Work work(String[] order) {
        long amount = Long.parseLong(order[2]);
        switch (order[0]) {
            case "pause":
                return () -> pause(amount);
            case "allocate":
                return () -> allocate(amount);
            case "compile":
                return () -> compile(Paths.get(order[3]), amount);
            default:
                return () -> park(amount);
        }
    }

    /** An order is: WORK DEPTH AMOUNT [DIRECTORY]. */
    public static void main(String[] arguments) throws Exception {
        Work[] nothings = {() -> 0, () -> 1, () -> 2};
        for (int i = 0; i < 30_000; i++) {
            descend(100, nothings[i % 3]);
        }
        System.out.println("ready");
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = orders.readLine()) != null; ) {
            String[] order = line.split(" ");
            System.out.println(descend(Integer.parseInt(order[1]), work(order)));
        }
    }
}
