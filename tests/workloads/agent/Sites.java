import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Allocates at a steady pace, under each kind of frame. Each array is a few KiB, so each site is sampled often. */
public class Sites {
    static final int SIZE = 4096;
    static volatile Object sink;

    static void inlined() {
        sink = new byte[SIZE];
    }

    /** The tests keep this one from being compiled. */
    static void interpreted() {
        sink = new short[SIZE];
        inlined();
    }

    static synchronized void locked(int depth) {
        if (depth > 0) locked(depth - 1);
        else interpreted();
    }

    /** The JVM asks this loader for a class, so there are native frames between the Java ones. */
    static final ClassLoader LOADER = new ClassLoader(null) {
        @Override
        protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            inlined();
            throw MISSING;
        }
    };
    static final ClassNotFoundException MISSING = new ClassNotFoundException();

    static void round() {
        inlined();
        locked(20);
        sink = new long[2][SIZE / 8];
        Runnable lambda = Sites::inlined;
        lambda.run();
        try {
            Class.forName("Missing", false, LOADER);
        } catch (ClassNotFoundException expected) {
            sink = new int[SIZE];
        }
    }

    static void rounds(int count) {
        for (int i = 0; i < count; i++) round();
    }

    static void run(int milliseconds) {
        for (long end = System.nanoTime() + milliseconds * 1_000_000L; System.nanoTime() < end; Puppet.sleep(1)) round();
    }

    static void runInVirtualThread(int milliseconds) throws Exception {
        ExecutorService executor =
                (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        executor.submit(() -> run(milliseconds)).get();
    }

    static void last() {
        for (int i = 0; i < 20; i++) sink = new char[SIZE];
    }

    static void runAndHalt(int milliseconds) {
        run(milliseconds);
        last();
        Runtime.getRuntime().halt(0);
    }

    static void runAndUnload(int milliseconds, int classes) throws Exception {
        run(milliseconds);
        Churn.pass(classes, 25, 0);
    }
}
