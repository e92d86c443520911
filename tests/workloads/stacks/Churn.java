import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

/**
 * Runs class after class of one shape, so that each takes the addresses of one before it. The frames below each spell
 * its number in binary, so a stack shows by itself whether its class has the right name.
 *
 * <p>"unload N" drops each class, and collects after every N. "keep N" runs the same N in turn, for a code cache that
 * cannot hold them all.
 */
public class Churn {
    static final int BITS = 12;
    static final String TEMPLATE = new String(ClassFiles.read("Made0000"), StandardCharsets.ISO_8859_1);
    static long nanosEach;
    static volatile long sink;

    static class Loader extends ClassLoader {
        LongUnaryOperator make(int number) throws Exception {
            String name = "Made" + Integer.toString(10000 + number).substring(1);
            byte[] bytes = TEMPLATE.replace("Made0000", name).getBytes(StandardCharsets.ISO_8859_1);
            java.lang.reflect.Constructor<?> constructor = defineClass(name, bytes, 0, bytes.length).getDeclaredConstructor();
            constructor.setAccessible(true);
            return (LongUnaryOperator) constructor.newInstance();
        }
    }

    public static void main(String[] arguments) throws Exception {
        boolean unload = arguments[0].equals("unload");
        int count = Integer.parseInt(arguments[1]);
        nanosEach = unload ? 8_000_000 : 1_000_000;
        LongUnaryOperator[] kept = new LongUnaryOperator[count];
        Loader keeper = new Loader();
        System.out.println("running");
        for (int turn = 0; ; turn++) {
            int number = turn % (unload ? 1 << BITS : count);
            if (!unload && kept[number] == null) {
                kept[number] = keeper.make(number);
            }
            sink = spell(unload ? new Loader().make(number) : kept[number], number, BITS);
            if (unload && turn % count == 0) {
                System.gc();
            }
        }
    }

    static long spell(LongUnaryOperator made, int number, int bits) {
        if (bits == 0) {
            return made.applyAsLong(System.nanoTime() + nanosEach);
        }
        return (number >> bits - 1 & 1) == 0 ? zero(made, number, bits - 1) : one(made, number, bits - 1);
    }

    static long zero(LongUnaryOperator made, int number, int bits) { return spell(made, number, bits); }
    static long one(LongUnaryOperator made, int number, int bits) { return spell(made, number, bits); }
}

class Made0000 implements LongUnaryOperator {
    @Override
    public long applyAsLong(long deadline) {
        long x = 0;
        while (System.nanoTime() < deadline) {
            x = work(x);
        }
        return x;
    }

    static long work(long x) {
        for (int i = 0; i < 200; i++) {
            x = x * 31 + i;
        }
        return x;
    }
}
