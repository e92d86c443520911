import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/** Contention that times itself. A kind of lock is 0 for a monitor, 1 for a ReentrantLock and 2 for a write lock. */
class Locks {
    static class Gate {
        final Lock lock;

        Gate(int kind) {
            lock = kind == 0 ? null : kind == 1 ? new ReentrantLock() : new ReentrantReadWriteLock().writeLock();
        }

        void pass(Runnable inside) {
            if (lock == null) {
                synchronized (this) {
                    inside.run();
                }
                return;
            }
            lock.lock();
            try {
                inside.run();
            } finally {
                lock.unlock();
            }
        }
    }

    // These two call the JDK directly, so that each is the call site of its sleep.
    static void insideLock(int milliseconds) {
        for (long end = System.nanoTime() + milliseconds * 1_000_000L; System.nanoTime() < end; )
            LockSupport.parkNanos(end - System.nanoTime());
    }

    static void outsideLock(int milliseconds) {
        for (long end = System.nanoTime() + milliseconds * 1_000_000L; System.nanoTime() < end; )
            LockSupport.parkNanos(end - System.nanoTime());
    }

    static Thread startAndAwaitBlock(String name, Runnable task) {
        Thread thread = Puppet.start(name, task);
        while (thread.getState() != Thread.State.BLOCKED && LockSupport.getBlocker(thread) == null) Puppet.sleep(1);
        return thread;
    }

    static void joinAll(List<Thread> threads) throws InterruptedException {
        for (Thread thread : threads) thread.join();
    }

    /**
     * Each round has a new lock and new threads. "quick" holds the lock while "slow" and two victims queue up, so that
     * in any order one victim waits for both. Returns the nanoseconds that all of them waited, how many of those the
     * lock was with "slow" and with "quick", and how many passed before each was seen blocked. With `collect`, a GC moves
     * the lock meanwhile.
     */
    static String convoy(int kind, int rounds, int collect) throws InterruptedException {
        long[] totals = new long[4];
        for (int round = 0; round < rounds; round++) {
            Gate gate = new Gate(kind);
            long[][] waits = new long[3][3], holds = new long[2][2];
            List<Thread> threads = new ArrayList<>();
            Runnable[] waiters = new Runnable[3];
            for (int i = 0; i < 3; i++) {
                long[] wait = waits[i];
                boolean isSlow = i == 1;
                Runnable inside = () -> {
                    wait[1] = System.nanoTime();
                    if (!isSlow) return;
                    insideLock(200);
                    holds[0] = new long[] {wait[1], System.nanoTime()};
                };
                waiters[i] = () -> {
                    wait[0] = System.nanoTime();
                    gate.pass(inside);
                    outsideLock(60);
                };
            }
            Puppet.start("quick", () -> {
                gate.pass(() -> {
                    for (int i = 0; i < 3; i++) {
                        threads.add(startAndAwaitBlock(i == 1 ? "slow" : "victim", waiters[i]));
                        waits[i][2] = System.nanoTime();
                    }
                    if (collect != 0) System.gc();
                    insideLock(40);
                    holds[1][1] = System.nanoTime();
                });
                outsideLock(300);
            }).join();
            joinAll(threads);
            for (long[] wait : waits) {
                totals[0] += wait[1] - wait[0];
                totals[1] += Math.max(0, Math.min(wait[1], holds[0][1]) - Math.max(wait[0], holds[0][0]));
                totals[2] += holds[1][1] - wait[0];
                totals[3] += wait[2] - wait[0];
            }
        }
        return totals[0] + " " + totals[1] + " " + totals[2] + " " + totals[3];
    }

    /**
     * Threads take a lock again as soon as they have released it, so the others are woken many times in vain. Returns
     * the nanoseconds and the number of the waits of at least `threshold` ms, and how often the JVM saw a thread blocked.
     */
    static String barge(int kind, int count, int milliseconds, int threshold) throws InterruptedException {
        Gate gate = new Gate(kind);
        AtomicLong waited = new AtomicLong(), waits = new AtomicLong(), blocked = new AtomicLong();
        long end = System.nanoTime() + milliseconds * 1_000_000L;
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            threads.add(Puppet.start("barger", () -> {
                long[] times = new long[2];
                Runnable inside = () -> {
                    times[1] = System.nanoTime();
                    LockSupport.parkNanos(500_000);
                };
                for (int turn = 1; (times[0] = System.nanoTime()) < end; turn++) {
                    gate.pass(inside);
                    if (times[1] - times[0] >= threshold * 1_000_000L) {
                        waited.addAndGet(times[1] - times[0]);
                        waits.incrementAndGet();
                    }
                    if (turn % 20 == 0) outsideLock(2);
                }
                blocked.addAndGet(
                        ManagementFactory.getThreadMXBean().getThreadInfo(Thread.currentThread().getId()).getBlockedCount());
            }));
        }
        joinAll(threads);
        return waited + " " + waits + " " + blocked;
    }

    static volatile long sink, spare;

    // Each of these two has its own loop, so that it is the call site of its samples.
    static void computeInside() {
        for (int i = 0; i < 20_000; i++) sink++;
    }

    static void computeOutside() {
        for (int i = 0; i < 20_000; i++) spare++;
    }

    /** Threads compete for a lock that they hold for microseconds, and compute for as long outside it. */
    static void compete(int kind, int count, int milliseconds) throws InterruptedException {
        Gate gate = new Gate(kind);
        long end = System.nanoTime() + milliseconds * 1_000_000L;
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            threads.add(Puppet.start("competitor", () -> {
                while (System.nanoTime() < end) {
                    gate.pass(Locks::computeInside);
                    computeOutside();
                }
            }));
        }
        joinAll(threads);
    }

    static void takeBoth(Gate first, Gate second, CountDownLatch allHaveOne) {
        first.pass(() -> {
            allHaveOne.countDown();
            while (allHaveOne.getCount() > 0) Puppet.sleep(1);
            second.pass(() -> {});
        });
    }

    /**
     * Leaves "dead-0", "dead-1" and "dead-2" in a cycle of a monitor, a ReentrantLock and a write lock, and "bystander"
     * waiting for one of those. Returns how many threads the JVM finds deadlocked before the bystander comes.
     */
    static int deadlock() {
        Gate[] gates = {new Gate(0), new Gate(1), new Gate(2)};
        CountDownLatch allHaveOne = new CountDownLatch(3);
        for (int i = 0; i < 3; i++) {
            Gate first = gates[i], second = gates[(i + 1) % 3];
            Puppet.start("dead-" + i, () -> takeBoth(first, second, allHaveOne));
        }
        long[] found;
        while ((found = ManagementFactory.getThreadMXBean().findDeadlockedThreads()) == null) Puppet.sleep(10);
        startAndAwaitBlock("bystander", () -> gates[0].pass(() -> {}));
        return found.length;
    }

    /** Leaves a crowd waiting for a monitor whose owner is the last of all threads, and took it without contention. */
    static void crowd(int count) {
        Gate gate = new Gate(0);
        CountDownLatch isTaken = new CountDownLatch(1);
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            threads.add(Puppet.start("waiter", () -> {
                try {
                    isTaken.await();
                } catch (InterruptedException e) {
                    throw new IllegalStateException(e);
                }
                gate.pass(() -> {});
            }));
        }
        Puppet.start("owner", () -> gate.pass(() -> {
            isTaken.countDown();
            Puppet.sleep(Long.MAX_VALUE);
        }));
        for (Thread thread : threads) while (thread.getState() != Thread.State.BLOCKED) Puppet.sleep(1);
    }

    /** Leaves threads that take turns at sleeping and at waiting on a latch, each for another length of time. */
    static void alternate(int count) {
        for (int i = 0; i < count; i++) {
            int milliseconds = 100 + 3 * i;
            Puppet.start("alternator", () -> {
                try {
                    while (true) {
                        Thread.sleep(milliseconds);
                        new CountDownLatch(1).await(milliseconds, TimeUnit.MILLISECONDS);
                    }
                } catch (InterruptedException e) {
                    throw new IllegalStateException(e);
                }
            });
        }
    }

    static void consume(BlockingQueue<Object> queue) {
        try {
            queue.take();
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    /** "consumer" parks on one condition so many times in a row, and then on a lock. */
    static void keepQueueEmpty(int times, int milliseconds) throws InterruptedException {
        BlockingQueue<Object> queue = new ArrayBlockingQueue<>(1);
        Gate gate = new Gate(1);
        gate.lock.lock();
        Thread consumer = Puppet.start("consumer", () -> {
            for (int i = 0; i < times; i++) consume(queue);
            gate.pass(() -> {});
        });
        for (int i = 0; i <= times; i++) {
            while (!queue.isEmpty() || consumer.getState() != Thread.State.WAITING) Puppet.sleep(1);
            Puppet.sleep(milliseconds + 10);
            if (i < times) queue.add(queue);
        }
        gate.lock.unlock();
        consumer.join();
    }
}
