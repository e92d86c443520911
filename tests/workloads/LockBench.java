import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.locks.ReentrantLock;

/** The work that tests/bench/locks.py measures. Answers each order, WORK THREADS TIMES, with the nanoseconds it took. */
public class LockBench {
    interface Step {
        void take(int thread) throws InterruptedException;
    }

    static final Object MONITOR = new Object();
    static final ReentrantLock LOCK = new ReentrantLock();
    static final BlockingQueue<Object> THERE = new ArrayBlockingQueue<>(1), BACK = new ArrayBlockingQueue<>(1);
    static long state = 1;

    /** About a microsecond of work. */
    static long churn(long value) {
        for (int i = 0; i < 500; i++) value = (value ^ value >>> 7) * 31 + i;
        return value;
    }

    static void monitor(int thread) {
        long value = churn(thread);
        synchronized (MONITOR) {
            state = churn(churn(state + value));
        }
    }

    static void lock(int thread) {
        long value = churn(thread);
        LOCK.lock();
        state = churn(churn(state + value));
        LOCK.unlock();
    }

    static void queue(int thread) throws InterruptedException {
        if (thread == 0) THERE.put(MONITOR);
        (thread == 0 ? BACK : THERE).take();
        if (thread == 1) BACK.put(MONITOR);
    }

    static Thread repeat(Step step, int index, int times) {
        Thread thread = new Thread(() -> {
            try {
                for (int i = 0; i < times; i++) step.take(index);
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
        });
        thread.start();
        return thread;
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = orders.readLine()) != null; ) {
            String[] order = line.split(" ");
            Step step = order[0].equals("monitor") ? LockBench::monitor : order[0].equals("lock") ? LockBench::lock : LockBench::queue;
            Thread[] threads = new Thread[Integer.parseInt(order[1])];
            long start = System.nanoTime();
            for (int i = 0; i < threads.length; i++) threads[i] = repeat(step, i, Integer.parseInt(order[2]));
            for (Thread thread : threads) thread.join();
            System.out.println(System.nanoTime() - start);
        }
    }
}
