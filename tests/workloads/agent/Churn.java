import java.lang.instrument.ClassDefinition;
import java.lang.instrument.Instrumentation;
import java.lang.ref.WeakReference;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;

/** Defines classes, each under a name and a loader of its own, runs them and drops them. Also a Java agent. */
public class Churn {
    static Instrumentation instrumentation;
    static int defined;
    static final List<WeakReference<ClassLoader>> loaders = new ArrayList<>();

    public static void premain(String options, Instrumentation given) {
        instrumentation = given;
    }

    public static class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    /** Allocates arrays of itself, so a sample's class tells whether its frame has the right name. */
    public static class Passing000000 implements Callable<Object> {
        public static volatile Object sink;

        public Object call() {
            for (int i = 0; i < 4; i++) sink = own();
            return new long[512];
        }

        static Object own() {
            return new Passing000000[1024];
        }
    }

    static String template;

    static byte[] bytesOf(int number) throws Exception {
        if (template == null) {
            byte[] bytes = Files.readAllBytes(Paths.get(Churn.class.getResource("Churn$Passing000000.class").toURI()));
            template = new String(bytes, StandardCharsets.ISO_8859_1);
        }
        String digits = Integer.toString(1_000_000 + number).substring(1);
        return template.replace("000000", digits).getBytes(StandardCharsets.ISO_8859_1);
    }

    static Object run(Class<?> type) throws Exception {
        return ((Callable<?>) type.getConstructor().newInstance()).call();
    }

    /** Adds 1024 to the line of every method that has only one. */
    static void moveLines(Class<?> type, byte[] bytes) throws Exception {
        String oneLine = "\0\0\0\6\0\1\0\0";
        String moved = new String(bytes, StandardCharsets.ISO_8859_1).replace(oneLine + "\0", oneLine + "\4");
        instrumentation.redefineClasses(new ClassDefinition(type, moved.getBytes(StandardCharsets.ISO_8859_1)));
    }

    static void pass(int classes, int collectEvery, int redefineEvery) throws Exception {
        for (int i = 1; i <= classes; i++) {
            byte[] bytes = bytesOf(++defined);
            Class<?> type = new Loader().define(bytes);
            run(type);
            if (redefineEvery > 0 && i % redefineEvery == 0) {
                moveLines(type, bytes);
                run(type);
            }
            if (i % collectEvery == 0) System.gc();
        }
    }

    /** The arrays stay, and the classes that made them go. */
    static void leaveOrphans(int classes) throws Exception {
        for (int i = 0; i < classes; i++) {
            Loader loader = new Loader();
            loaders.add(new WeakReference<>(loader));
            Heap.kept.add(run(loader.define(bytesOf(++defined))));
        }
    }

    static long loadersAlive() {
        System.gc();
        return loaders.stream().filter(loader -> loader.get() != null).count();
    }

    static Class<?> staying;

    static void runStaying(int times) throws Exception {
        if (staying == null) staying = new Loader().define(bytesOf(999_999));
        for (int i = 0; i < times; i++) run(staying);
    }

    static void redefineStaying() throws Exception {
        moveLines(staying, bytesOf(999_999));
    }
}
