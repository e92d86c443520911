import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** A service with something for each section of weft top: a pool that computes, one that queues for a lock, and GCs. */
public class Counter {
    static final class Ledger {}

    static final Ledger LEDGER = new Ledger();
    static final BlockingQueue<Object> NOTHING = new LinkedBlockingQueue<>();
    static volatile long sum;

    interface Work {
        void run() throws Exception;
    }

    static long weigh() {
        long value = sum;
        for (int i = 0; i < 5_000_000; i++) {
            value = value * 31 + (value >>> 7) + i;
        }
        return value;
    }

    static void price() throws InterruptedException {
        sum = weigh();
        Thread.sleep(10);
    }

    static void book() throws InterruptedException {
        synchronized (LEDGER) {
            Thread.sleep(100);
        }
    }

    static void start(String name, Work work) {
        Thread thread = new Thread(() -> {
            try {
                while (true) {
                    work.run();
                }
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 1; i <= 2; i++) {
            start("scale-" + i, Counter::price);
            start("spare-" + i, NOTHING::take);
        }
        for (int i = 1; i <= 4; i++) {
            start("clerk-" + i, Counter::book);
        }
        start("\033]0;owned\007\u65e5\u672c", Counter::price);
        start("sweeper", () -> {
            Thread.sleep(400);
            System.gc();
        });
        System.out.println("ready");
        System.in.read();
    }
}
