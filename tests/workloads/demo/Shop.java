import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;

/**
 * A small shop with something for every part of a profile: plain Java, Java that goes through C back into Java and on
 * into the kernel, a contended lock, garbage, and a leak. Arguments: the JNI library, and seconds to run.
 */
public class Shop {
    static volatile boolean open = true;
    static volatile long takings;

    static final class Item {
        final String name;
        final int cents;

        Item(String name, int cents) {
            this.name = name;
            this.cents = cents;
        }
    }

    static final class Catalog {
        static List<Item> search(Random random) {
            List<Item> found = new ArrayList<>();
            for (int i = 0; i < 400; i++) {
                found.add(new Item("item-" + random.nextInt(100_000), 100 + random.nextInt(9_900)));
            }
            found.sort(Comparator.comparing((Item item) -> item.name));
            return found;
        }
    }

    static final class Pricing {
        static long total(List<Item> items) {
            long cents = 0;
            for (Item item : items) {
                cents += withTax(item.cents);
            }
            return cents;
        }

        static long withTax(int cents) {
            return Math.round(cents * Math.pow(1.0007, cents % 365));
        }
    }

    /** The leak: a basket is remembered for every visitor, and never forgotten. */
    static final class Baskets {
        static final Map<Long, byte[]> BY_VISITOR = new HashMap<>();

        static void remember(long visitor) {
            byte[] basket = new byte[16 * 1024];
            synchronized (BY_VISITOR) {
                BY_VISITOR.put(visitor, basket);
            }
        }
    }

    static final class Receipts {
        /** Checksums the receipt in C, and then calls back into {@link #send}. */
        static native int sign(long cents);

        /** Reads from the kernel's random generator. */
        static native int stamp();

        static int send(int signature) {
            return signature ^ stamp();
        }

        static synchronized void issue(long cents) {
            for (int copy = 0; copy < 12; copy++) {
                takings += sign(cents) & 1;
            }
        }
    }

    static void serve(int till) {
        Random random = new Random(till);
        long began = System.nanoTime();
        for (long visitors = 0; open; ) {
            Receipts.issue(Pricing.total(Catalog.search(random)));
            // By the clock, so that it leaks alike on fast machines and slow ones.
            while (visitors < (System.nanoTime() - began) / 10_000_000) {
                Baskets.remember(visitors++ * 2 + till);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        Thread[] tills = {new Thread(() -> serve(0), "till-0"), new Thread(() -> serve(1), "till-1")};
        for (Thread till : tills) {
            till.start();
        }
        System.out.println("the shop is open");
        Thread.sleep(Long.parseLong(arguments[1]) * 1000);
        open = false;
        for (Thread till : tills) {
            till.join();
        }
    }
}
