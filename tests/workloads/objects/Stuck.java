import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/** Pairs of threads take two locks in opposite orders. Each is named for its pair, and the second may be a platform thread. */
public class Stuck {
    interface Task {
        void run() throws Exception;
    }

    interface Lock {
        void around(Task task) throws Exception;
    }

    static Lock monitor() {
        Object monitor = new Object();
        return task -> {
            synchronized (monitor) {
                task.run();
            }
        };
    }

    static Lock reentrant(boolean isTimed) {
        ReentrantLock lock = new ReentrantLock();
        return task -> {
            if (isTimed)
                lock.tryLock(1, TimeUnit.HOURS);
            else
                lock.lock();
            task.run();
        };
    }

    static Thread start(Thread.Builder builder, CountDownLatch holding, Lock outer, Lock inner) {
        return builder.start(() -> {
            try {
                outer.around(() -> {
                    holding.countDown();
                    holding.await();
                    inner.around(() -> {});
                });
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        });
    }

    static void pair(String name, Thread.Builder second, Lock one, Lock other) throws Exception {
        CountDownLatch holding = new CountDownLatch(2);
        start(Thread.ofVirtual().name(name + "-a"), holding, one, other);
        start(second.name(name + "-b"), holding, other, one);
        holding.await();
    }

    public static void main(String[] arguments) throws Exception {
        pair("locks", Thread.ofVirtual(), reentrant(false), reentrant(false));
        pair("monitors", Thread.ofVirtual(), monitor(), monitor());
        pair("both", Thread.ofVirtual(), monitor(), reentrant(false));
        pair("mixed", Thread.ofPlatform(), reentrant(false), reentrant(false));
        pair("timed", Thread.ofVirtual(), reentrant(true), reentrant(false));
        // A GC rewrites the frozen frames, so these pairs are read in one form and the last in the other.
        Thread.sleep(100);
        System.gc();
        pair("platform", Thread.ofPlatform(), monitor(), reentrant(false));
        System.out.println("ready");
        LockSupport.park();
    }
}
