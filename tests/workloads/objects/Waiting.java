import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/** Waiting SCENARIO SECONDS [THREADS]: virtual threads wait in known methods. Prints the seconds spent in each. */
public class Waiting {
    interface Task {
        void run() throws Exception;
    }

    static final Map<String, LongAdder> SPENT = new ConcurrentHashMap<>();
    static final ReentrantLock GATE = new ReentrantLock(true);
    static final Object MONITOR = new Object();
    static final List<byte[]> KEPT = new ArrayList<>();
    static long end;
    static volatile long sink;

    static void timed(String method, Task task) {
        long start = System.nanoTime();
        try {
            task.run();
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
        SPENT.computeIfAbsent(method, key -> new LongAdder()).add(System.nanoTime() - start);
    }

    static void repeat(ExecutorService executor, int threads, Runnable task) {
        for (int i = 0; i < threads; i++) {
            executor.execute(() -> {
                while (System.nanoTime() < end)
                    task.run();
            });
        }
    }

    static void nap() throws Exception {
        Thread.sleep(13);
    }

    static void doze() throws Exception {
        Thread.sleep(37);
    }

    static void queue() {
        GATE.lock();
    }

    static void receive(Socket socket) throws Exception {
        socket.getInputStream().read();
    }

    static void enter() throws Exception {
        synchronized (MONITOR) {
            Thread.sleep(10);
        }
    }

    static void keep() {
        for (int i = 0; i < 1000; i++)
            KEPT.add(new byte[8192]);
    }

    static void giveWay() {
        Thread.yield();
    }

    static void rate(Object monitor) throws Exception {
        synchronized (monitor) {
            Thread.sleep(60);
        }
    }

    static class Tables {
        static {
            timed("<clinit>", () -> Thread.sleep(700));
        }
    }

    static void waits(ExecutorService executor, int threads) throws Exception {
        // These are in the root container, and each lives for one request.
        ThreadFactory factory = Thread.ofVirtual().name("request-", 0).factory();
        repeat(executor, threads, () -> timed("join", () -> {
            Thread request = factory.newThread(() -> {
                timed("nap", Waiting::nap);
                timed("doze", Waiting::doze);
            });
            request.start();
            request.join();
        }));
        repeat(executor, threads, () -> {
            timed("queue", Waiting::queue);
            LockSupport.parkNanos(3_000_000);
            GATE.unlock();
        });
        if (Runtime.version().feature() >= 24)
            repeat(executor, threads / 2, () -> timed("enter", Waiting::enter));
        try (ServerSocket server = new ServerSocket(0, 50, InetAddress.getLoopbackAddress())) {
            for (int i = 0; i < threads; i++) {
                Socket client = new Socket(server.getInetAddress(), server.getLocalPort()), peer = server.accept();
                executor.execute(() -> timed("receive", () -> receive(client)));
                executor.submit(() -> {
                    LockSupport.parkNanos(end - System.nanoTime());
                    peer.close();
                    return null;
                });
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
        end = System.nanoTime() + (long) (Double.parseDouble(arguments[1]) * 1e9);
        try (ExecutorService executor = Executors.newThreadPerTaskExecutor(Thread.ofVirtual().name("task-", 0).factory())) {
            switch (arguments[0]) {
                case "waits" -> waits(executor, Integer.parseInt(arguments[2]));
                case "busy" -> repeat(executor, 6, () -> {
                    for (int i = 0; i < 300_000; i++)
                        sink += i;
                    timed("giveWay", Waiting::giveWay);
                });
                case "keeps" -> {
                    for (int i = 0; i < 3; i++)
                        executor.submit(Waiting::keep).get();
                    System.gc();
                }
                case "blocks" -> blocks(executor);
                case "pins" -> pins(executor);
                default -> throw new IllegalArgumentException(arguments[0]);
            }
        }
        SPENT.forEach((method, nanoseconds) -> System.out.println(method + " " + nanoseconds.sum() / 1e9));
        System.out.println("done");
        LockSupport.park();
    }

    static void readInput() throws Exception {
        new ProcessBuilder("sleep", "0.5").start().getInputStream().read();
    }

    static void blocks(ExecutorService executor) throws Exception {
        executor.submit(() -> timed("readInput", Waiting::readInput)).get();
        synchronized (MONITOR) {
            executor.execute(() -> timed("enter", Waiting::enter));
            Thread.sleep(500);
        }
    }

    static void pins(ExecutorService executor) throws Exception {
        executor.submit(() -> new Tables()).get();
        repeat(executor, 1, () -> timed("rate", () -> rate(MONITOR)));
        repeat(executor, 3, () -> LockSupport.parkNanos(5_000_000));
    }
}
