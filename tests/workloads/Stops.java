import java.util.concurrent.locks.LockSupport;

/**
 * Stops SECONDS MODE: a JVM that stops often, in known ways.
 *
 * <p>mixed: collections of two causes, and thread dumps. slow: thread dumps that wait for a loop without safepoint
 * polls. stuck: one thread dump that waits for good. steady: 20 thread dumps a second. The last three need a compiler
 * that leaves counted loops without polls, as C2 does with the serial collector.
 */
public class Stops {
    static volatile long sink;
    static volatile Object garbage;
    static volatile boolean isDone;

    static long withoutPolls(int outer, int inner) {
        long hash = 1;
        for (int i = 0; i < outer; i++) {
            for (int j = 0; j < inner; j++) {
                hash = hash * 31 + (hash >>> 7) + j;
            }
        }
        return hash;
    }

    static void withPolls() {
        for (long i = 0; i < 100_000; i++) {
            sink++;
        }
        LockSupport.parkNanos(2_000_000);
    }

    static void nap(int milliseconds) {
        LockSupport.parkNanos(milliseconds * 1_000_000L);
    }

    /** JDK 8 writes its log of safepoints only with that of a collection. */
    static void flushLog() {
        if (System.getProperty("java.version").startsWith("1.8")) {
            System.gc();
        }
    }

    static void repeat(String name, Runnable task) {
        Thread thread = new Thread(() -> {
            while (true) {
                task.run();
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] arguments) throws Exception {
        String mode = arguments[1];
        boolean hasLoop = mode.equals("slow") || mode.equals("stuck");
        for (int i = 0; hasLoop && i < 30_000; i++) {
            sink = withoutPolls(2, 20);
        }
        Thread.getAllStackTraces();
        repeat("bystander", Stops::withPolls);
        repeat("sleeper", () -> nap(700));
        flushLog();
        System.out.println("ready");
        System.in.read();

        if (hasLoop) {
            int outer = mode.equals("stuck") ? Integer.MAX_VALUE : 100;
            repeat("late, and with a long name", () -> {
                sink = withoutPolls(outer, 1_000_000);
                while (isDone) {
                    nap(1000);
                }
            });
        }
        long end = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
        for (int round = 0; System.nanoTime() < end; round++) {
            nap(50);
            Thread.getAllStackTraces();
            for (int i = 0; mode.equals("mixed") && i < 2_000; i++) {
                garbage = new byte[8_000];
            }
            if (mode.equals("mixed") && round % 5 == 1) {
                System.gc();
            }
        }
        isDone = true;
        nap(50);
        flushLog();
        flushLog(); // for the line of the first, which may have waited for the loop
        System.out.println("done");
        System.in.read();
    }
}
