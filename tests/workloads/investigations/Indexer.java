import java.nio.file.Paths;
import java.util.Random;
import org.apache.lucene.document.Document;
import org.apache.lucene.document.Field;
import org.apache.lucene.document.TextField;
import org.apache.lucene.index.IndexWriter;
import org.apache.lucene.index.IndexWriterConfig;
import org.apache.lucene.store.FSDirectory;

/**
 * Indexer DIRECTORY [PAUSE_MS [REST_MS]]: feeds Lucene, beside a job that verifies data, with that pause in between,
 * and a health check that dumps the threads. With REST_MS, it rests and works for that long in turn.
 */
public class Indexer {
    static volatile long digest;

    static long checksum(int length) {
        long sum = 1;
        for (int i = 0; i < length; i++) {
            sum = sum * 31 + (sum >>> 7) + i;
        }
        return sum;
    }

    static void every(int milliseconds, String name, Runnable job) {
        new Thread(() -> {
            while (true) {
                job.run();
                java.util.concurrent.locks.LockSupport.parkNanos(milliseconds * 1_000_000L);
            }
        }, name).start();
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 30_000; i++) {
            digest = checksum(100);
        }
        IndexWriter writer = new IndexWriter(FSDirectory.open(Paths.get(arguments[0])), new IndexWriterConfig());
        int pause = arguments.length > 1 ? Integer.parseInt(arguments[1]) : 200;
        every(pause, "verifier", () -> digest = checksum(200_000_000));
        every(300, "health-check", Thread::getAllStackTraces);
        System.out.println("ready");
        long rest = arguments.length > 2 ? Integer.parseInt(arguments[2]) : 0, rested = System.nanoTime();
        for (Random random = new Random(1); ; ) {
            StringBuilder text = new StringBuilder();
            for (int i = 0; i < 200; i++) {
                text.append(Integer.toString(random.nextInt(20_000), 36)).append(' ');
            }
            Document document = new Document();
            document.add(new TextField("body", text.toString(), Field.Store.YES));
            writer.addDocument(document);
            if (rest > 0 && System.nanoTime() - rested > rest * 1_000_000L) {
                Thread.sleep(rest);
                rested = System.nanoTime();
            }
        }
    }
}
