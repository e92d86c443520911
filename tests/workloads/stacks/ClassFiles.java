import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Paths;

class ClassFiles {
    static byte[] read(String name) {
        try {
            return Files.readAllBytes(Paths.get(System.getProperty("java.class.path"), name + ".class"));
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }
}
