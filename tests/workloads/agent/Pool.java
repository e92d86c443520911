import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Semaphore;

/** A server's threads: each allocates a little, and then waits while a collection takes its buffer away. */
class Pool {
    static final List<Semaphore> requests = new ArrayList<>();
    static final Semaphore answers = new Semaphore(0);
    static final Queue<Object> leaked = new ConcurrentLinkedQueue<>();
    static volatile int requestKilobytes;
    static volatile boolean leaking;

    /** The first allocation after the wait, and a thousandth of the bytes or less. */
    static void accept() {
        Heap.sink = new Object();
    }

    static void parse(int kilobytes) {
        for (int i = 0; i < kilobytes * 8; i++) Heap.sink = new byte[128 - 16];
    }

    /** Often too large for what is left of the thread's buffer. */
    static void render(int kilobytes) {
        Object page = Heap.sink = new byte[kilobytes * Heap.KB - 16];
        if (leaking) leaked.add(page);
    }

    static void start(int threads) {
        for (int i = 0; i < threads; i++) {
            Semaphore request = new Semaphore(0);
            requests.add(request);
            Puppet.start("pool " + i, () -> {
                while (true) {
                    request.acquireUninterruptibly();
                    accept();
                    parse(requestKilobytes);
                    render(requestKilobytes);
                    answers.release();
                }
            });
        }
    }

    /** A new thread for each request, virtual unless that is 0. */
    static void serveOnNewThreads(int requests, int kilobytes, int virtual) throws Exception {
        Runnable task = () -> {
            accept();
            parse(kilobytes);
            Thread.yield();
            render(kilobytes);
        };
        for (int i = 0; i < requests; i++) {
            if (virtual == 0) Puppet.start("request", task).join();
            else ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
        }
    }

    /** Threads begin and end until the JVM does. */
    static void churn(int parents) {
        for (int i = 0; i < parents; i++) {
            Puppet.start("parent", () -> {
                try {
                    serveOnNewThreads(Integer.MAX_VALUE, 8, 0);
                } catch (Exception e) {
                    throw new IllegalStateException(e);
                }
            });
        }
    }

    static void leak() {
        leaking = true;
    }

    /** In each round every thread parses and renders that much, and then this one makes garbage. */
    static void serve(int rounds, int kilobytes, int garbageMegabytes) {
        requestKilobytes = kilobytes;
        for (int i = 0; i < rounds; i++) {
            requests.forEach(Semaphore::release);
            answers.acquireUninterruptibly(requests.size());
            Heap.garbage(garbageMegabytes);
        }
    }
}
