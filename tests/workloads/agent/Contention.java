import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/** One thread holds a lock for a known time while another waits for it. */
class Contention {
    static class Ledger {}

    static final Ledger ledger = new Ledger();
    static final ReentrantLock lock = new ReentrantLock();

    static void enterLedger() {
        synchronized (ledger) {
            Heap.sink = ledger;
        }
    }

    static void takeLock() {
        lock.lock();
        lock.unlock();
    }

    static Thread keepWaiting(Runnable task, Thread.State state, int milliseconds) {
        Thread waiter = Puppet.start("waiter", task);
        while (waiter.getState() != state) Puppet.sleep(1);
        Puppet.sleep(milliseconds);
        return waiter;
    }

    static void contend(int times, int milliseconds) throws InterruptedException {
        for (int i = 0; i < times; i++) {
            Thread waiter;
            synchronized (ledger) {
                waiter = keepWaiting(Contention::enterLedger, Thread.State.BLOCKED, milliseconds);
            }
            waiter.join();
            lock.lock();
            waiter = keepWaiting(Contention::takeLock, Thread.State.WAITING, milliseconds);
            lock.unlock();
            waiter.join();
        }
    }

    /** To end, a thread takes its own monitor, by which time it has no Java frames. */
    static void delayEnd(int milliseconds) throws InterruptedException {
        Thread ending = new Thread(() -> {}, "ending");
        synchronized (ending) {
            ending.start();
            while (ending.getState() == Thread.State.RUNNABLE) Puppet.sleep(1);
            Puppet.sleep(milliseconds);
        }
        ending.join();
    }

    static void timeOut(int milliseconds) throws InterruptedException {
        new CountDownLatch(1).await(milliseconds, TimeUnit.MILLISECONDS);
        LockSupport.parkNanos(milliseconds * 1_000_000L);
    }

    static void contendFromVirtualThread(int milliseconds) throws Exception {
        Thread waiter;
        synchronized (ledger) {
            Runnable task = Contention::enterLedger;
            waiter = (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
            while (waiter.getState() != Thread.State.BLOCKED) Puppet.sleep(1);
            Puppet.sleep(milliseconds);
        }
        waiter.join();
    }
}
