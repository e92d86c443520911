import java.io.FileInputStream;
import java.io.IOException;
import java.util.ArrayDeque;

/** A service in a container: spends time in the kernel, and allocates. With an argument it leaks until it is killed. */
public final class Cart {
    private static final ArrayDeque<long[]> items = new ArrayDeque<>();

    static void readPrices(FileInputStream source, byte[] prices) throws IOException {
        if (source.read(prices) < 0) throw new IOException("no prices");
    }

    static void addItems(boolean leak) {
        for (int i = 0; i < 32; i++) {
            items.add(new long[1024]);
            if (!leak && items.size() > 256) items.remove();
        }
    }

    public static void main(String[] arguments) throws Exception {
        byte[] prices = new byte[Integer.getInteger("prices", 1 << 20)];
        try (FileInputStream source = new FileInputStream("/dev/urandom")) {
            System.out.println("ready");
            for (;;) {
                long start = System.nanoTime();
                readPrices(source, prices);
                addItems(arguments.length > 0);
                // A fifth of a CPU, however slow the machine. A round that was held up must not cause a long silence.
                Thread.sleep(Math.min(1000, 1 + 4 * (System.nanoTime() - start) / 1_000_000));
            }
        }
    }
}
