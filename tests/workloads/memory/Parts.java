import java.io.*;
import java.lang.management.*;
import java.nio.*;
import java.nio.channels.FileChannel;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.CountDownLatch;

/** Takes a known amount of one part of memory for each line of its input: the part, and a number of MiB. */
public class Parts {
    static final int MIB = 1 << 20;
    static final List<Object> kept = new ArrayList<>();

    static class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) { return defineClass(null, bytes, 0, bytes.length); }
    }

    static long used(String name) {
        long bytes = 0;
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans())
            bytes += pool.getName().startsWith(name) ? pool.getUsage().getUsed() : 0;
        return bytes;
    }

    static void descend(int depth, CountDownLatch reached) throws InterruptedException {
        if (depth > 0) descend(depth - 1, reached);
        reached.countDown();
        Thread.sleep(Long.MAX_VALUE);
    }

    static void take(String part, int mib) throws Exception {
        if (part.equals("heap")) {
            for (int i = 0; i < 16 * mib; i++) kept.add(new byte[MIB / 16]);
        } else if (part.equals("direct")) {
            kept.add(ByteBuffer.allocateDirect(mib * MIB));
        } else if (part.equals("malloc")) {
            java.lang.reflect.Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
            field.setAccessible(true);
            Object unsafe = field.get(null);
            Object address = unsafe.getClass().getMethod("allocateMemory", long.class).invoke(unsafe, mib * MIB);
            unsafe.getClass().getMethod("setMemory", long.class, long.class, byte.class).invoke(unsafe, address, mib * MIB, (byte) 1);
        } else if (part.equals("file")) {
            try (FileChannel file = new RandomAccessFile("mapped", "rw").getChannel()) {
                kept.add(file.map(FileChannel.MapMode.READ_WRITE, 0, mib * MIB).load());
            }
        } else if (part.equals("classes")) {
            byte[] bytes = Files.readAllBytes(Paths.get(Parts.class.getResource("Parts.class").toURI()));
            for (long goal = used("Metaspace") + mib * MIB; used("Metaspace") < goal; )
                for (int i = 0; i < 100; i++) kept.add(new Loader().define(bytes));
        } else if (part.equals("threads")) {
            for (int i = 0; i < mib; i++) {
                CountDownLatch reached = new CountDownLatch(1);
                new Thread(null, () -> {
                    try { descend(10_000, reached); } catch (InterruptedException e) { return; }
                }, "deep", 4 * MIB).start();
                reached.await();
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNext(); ) {
            take(input.next(), input.nextInt());
            System.out.println("taken " + used("Metaspace") + " " + used("Code"));
        }
    }
}
