import java.util.Random;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Virtual threads descend through the methods that their names spell. They yield on the way down and up, so that their
 * frames are spread over several stack chunks, and work in between. Prints each name with the stack at its bottom.
 */
public class Paths {
    static final ConcurrentHashMap<String, Boolean> PRINTED = new ConcurrentHashMap<>();
    static final Object MONITOR = new Object();
    static volatile long sink;
    static volatile Object garbage;

    static void work() {
        for (int i = 0; i < 100_000; i++)
            sink += i;
        garbage = new byte[100_000];
    }

    static void pause(int level) {
        try {
            if (level % 2 == 0)
                Thread.sleep(1);
            else
                Thread.yield();
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
        work();
    }

    static void bottom(String path) {
        pause(0);
        if (PRINTED.putIfAbsent(path, true) == null) {
            System.out.println(path + " " + Stream.of(Thread.currentThread().getStackTrace()).skip(2)
                    .filter(frame -> frame.getClassName().equals("Paths"))
                    .map(frame -> frame.getMethodName() + ":" + frame.getLineNumber()).collect(Collectors.joining(" ")));
        }
        // From JDK 24 on, the JVM itself freezes a thread that waits for a monitor.
        synchronized (MONITOR) {
            work();
        }
    }

    static long next(String path, int level) {
        if (level % 7 == 6)
            pause(level);
        long result = 0;
        switch (level < path.length() ? path.charAt(level) : '.') {
            case 'a' -> result = a(path, level);
            case 'b' -> result = b(path, level, 1, 2, 3, 4, 5, 6, 7, 8); // some arguments are on the stack
            case 'c' -> result = c(path, level, 1.0);
            default -> bottom(path);
        }
        if (level % 11 == 5)
            pause(level);
        return result;
    }

    static long a(String path, int level) {
        return next(path, level + 1) + 1;
    }

    static long b(String path, int level, long p, long q, long r, long s, long t, long u, long v, int w) {
        return next(path, level + 1) + p + q + r + s + t + u + v + w;
    }

    static long c(String path, int level, double x) {
        long first = level, second = first * 3, third = second ^ 5; // locals extend the caller's frame
        return next(path, level + 1) + first + second + third + (long) x;
    }

    static void task(String path, Semaphore running) {
        next(path, 0);
        running.release();
    }

    public static void main(String[] arguments) throws Exception {
        Random random = new Random(1);
        String[] paths = new String[12];
        for (int i = 0; i < paths.length; i++)
            paths[i] = random.ints(3 + 7 * i, 'a', 'd').mapToObj(Character::toString).collect(Collectors.joining());
        Semaphore running = new Semaphore(6);
        for (int i = 0; ; i++) {
            running.acquire();
            String path = paths[i % paths.length];
            Thread.ofVirtual().name(path).start(() -> task(path, running));
            if (PRINTED.size() == paths.length && PRINTED.putIfAbsent("", true) == null) {
                Thread.sleep(100);
                System.out.println("ready");
            }
        }
    }
}
