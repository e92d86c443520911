import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;

/** Gives the JVM's Signal Dispatcher another name in /proc, as a later release might. */
public class Renamer {
    public static void main(String[] arguments) throws Exception {
        for (File task : new File("/proc/self/task").listFiles()) {
            Path name = task.toPath().resolve("comm");
            if (new String(Files.readAllBytes(name)).startsWith("Signal")) {
                Files.write(name, "renamed".getBytes());
            }
        }
        System.out.println("running");
        System.in.read();
    }
}
