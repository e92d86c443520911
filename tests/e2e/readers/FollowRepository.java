import java.nio.file.Path;
import java.time.Instant;
import java.util.stream.Collectors;
import jdk.jfr.consumer.EventStream;

/** Follows a repository from its start, and prints each CPU sample: milliseconds since 1970, process, functions. */
public final class FollowRepository {
    public static void main(String[] arguments) throws Exception {
        try (EventStream stream = EventStream.openRepository(Path.of(arguments[0]))) {
            stream.setStartTime(Instant.EPOCH.plusSeconds(1));
            stream.onEvent("jdk.ExecutionSample", sample -> {
                String functions = sample.getStackTrace().getFrames().stream()
                        .map(frame -> frame.getMethod().getName())
                        .collect(Collectors.joining(";"));
                String process = sample.getThread("sampledThread").getString("process.name");
                System.out.println(sample.getStartTime().toEpochMilli() + "\t" + process + "\t" + functions);
            });
            stream.start();
        }
    }
}
