import java.util.concurrent.locks.ReentrantLock;

/** Requests look up a rate under a lock that a background thread holds while it computes and while it waits. */
public class Rates {
    static final ReentrantLock LOCK = new ReentrantLock();
    static double rate = 1;

    static double lookUp() {
        LOCK.lock();
        try {
            return rate;
        } finally {
            LOCK.unlock();
        }
    }

    static void download() throws InterruptedException {
        Thread.sleep(120);
    }

    static void recompute() {
        for (long end = System.nanoTime() + 60_000_000; System.nanoTime() < end; ) {
            for (int i = 0; i < 10_000; i++) {
                rate = rate * 0.5 + i;
            }
        }
    }

    static void refresh() throws InterruptedException {
        LOCK.lock();
        try {
            download();
            recompute();
        } finally {
            LOCK.unlock();
        }
    }

    static void serve() {
        try {
            while (true) {
                lookUp();
                Thread.sleep(5);
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        for (int i = 0; i < 3; i++) {
            new Thread(Rates::serve, "request-" + i).start();
        }
        Thread.currentThread().setName("refresher");
        System.out.println("ready");
        while (true) {
            refresh();
            Thread.sleep(200);
        }
    }
}
