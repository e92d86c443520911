import java.io.ByteArrayOutputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.zip.DeflaterOutputStream;

/** Something for every report: CPU, system calls, garbage, a leak, a contended lock and an idle pool. Runs N seconds. */
public class Warehouse {
    static final List<byte[]> receipts = new ArrayList<>();
    static final Object ledger = new Object();
    static final int LEAST_ROUNDS = 20; // however busy the machine is
    static volatile boolean open = true;
    static volatile long sink;

    public static void main(String[] arguments) throws Exception {
        long span = (long) (Double.parseDouble(arguments[0]) * 1e9);
        ExecutorService pool = Executors.newCachedThreadPool();
        Thread auditor = new Thread(() -> {
            while (open)
                audit();
        }, "auditör 🧾");
        auditor.start();
        try (OutputStream journal = new FileOutputStream("/dev/null")) {
            long end = System.nanoTime() + span;
            for (int round = 0; round < LEAST_ROUNDS || System.nanoTime() < end; round++) {
                pool.submit(() -> sink++);
                for (int i = 0; i < 20; i++)
                    ship(journal, pickList());
                book();
            }
        }
        open = false;
        auditor.join();
        pool.shutdown();
    }

    static String pickList() {
        return IntStream.range(0, 2000).mapToObj(item -> "item " + item * 7919 % 1000).sorted().collect(Collectors.joining(","));
    }

    static void ship(OutputStream journal, String list) throws IOException {
        ByteArrayOutputStream packed = new ByteArrayOutputStream();
        try (OutputStream out = new DeflaterOutputStream(packed)) {
            out.write(list.getBytes());
        }
        for (byte value : packed.toByteArray())
            journal.write(value);
    }

    static void book() {
        synchronized (ledger) {
            receipts.add(new byte[400_000]);
        }
    }

    static void audit() {
        synchronized (ledger) {
            for (long end = System.nanoTime() + 60_000_000; System.nanoTime() < end; )
                sink += recount(20);
        }
        LockSupport.parkNanos(20_000_000);
    }

    static long recount(int depth) {
        return depth < 2 ? depth : recount(depth - 1) + recount(depth - 2);
    }
}
