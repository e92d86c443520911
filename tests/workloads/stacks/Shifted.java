import java.lang.instrument.ClassDefinition;
import java.lang.instrument.Instrumentation;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;

/** Redefines a class again and again with nothing changed but a line, and runs every other version in a thread of that name. */
public class Shifted {
    static Instrumentation instrumentation;

    public static void premain(String options, Instrumentation given) {
        instrumentation = given;
    }

    static class Work {
        static long sum;

        static void spin(int turns) { while (turns-- > 0) sum += turns; }
    }

    public static void main(String[] arguments) throws Exception {
        byte[] bytes = Files.readAllBytes(Paths.get(Shifted.class.getResource("Shifted$Work.class").toURI()));
        String original = new String(bytes, StandardCharsets.ISO_8859_1), oneLine = "\0\0\0\6\0\1\0\0";
        Work.spin(1);
        for (char line = 100; line < 116; line++) {
            String shifted = original.replaceAll("(?s)" + oneLine + "..", oneLine + "\0" + line);
            instrumentation.redefineClasses(new ClassDefinition(Work.class, shifted.getBytes(StandardCharsets.ISO_8859_1)));
            System.gc();
            if (line % 2 == 1) continue;
            Thread thread = new Thread(() -> {
                for (long end = System.nanoTime() + 100_000_000; System.nanoTime() < end;) Work.spin(20_000);
            }, "line " + (int) line);
            thread.start();
            thread.join();
            Thread.sleep(200); // until its samples are named
        }
    }
}
