import java.io.File;
import java.io.PrintStream;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/** Parks threads on objects that no Java code reads again, while the GC keeps moving them. Prints what they hold. */
public class Objects {
    static class Parcel {
        static long shared = 1L << 40;
        final byte small;
        final long large;
        final String[] words;

        Parcel(int number) {
            small = (byte) -number;
            large = (long) number << 33;
            words = new String[] {null, "", (number % 2 == 0 ? "café " : "日本😀 ") + number};
        }
    }

    static class Gift extends Parcel {
        Gift(int number) {
            super(number);
        }
    }

    /** Its fields must not be taken for those of Thread. */
    static class Worker extends Thread {
        String name = "hidden";
        long tid = -1;

        Worker(Runnable task, String name) {
            super(task, name);
        }
    }

    static final Object[] KEPT = new Object[20_000];

    public static void main(String[] arguments) throws Exception {
        PrintStream out = new PrintStream(System.out, true, "UTF-8");
        CountDownLatch printed = new CountDownLatch(4);
        for (int i = 1; i <= 4; i++) {
            int number = i;
            new Worker(() -> park(number, out, printed), "a worker whose name is long, " + i).start();
        }
        printed.await();
        out.println("Integer.valueOf(72) is " + Integer.valueOf(72));
        out.println("ready");
        for (int round = 1; ; round++) {
            for (int i = 0; i < 40_000; i++)
                KEPT[(round * 7919 + i * 31) % KEPT.length] = new byte[i % 300];
            if (round % 20 == 0)
                System.gc();
            Thread.sleep(5);
        }
    }

    static void park(int number, PrintStream out, CountDownLatch printed) {
        Thread self = Thread.currentThread();
        Parcel parcel = new Gift(number);
        try {
            String tid = new File("/proc/thread-self").toPath().toRealPath().getFileName().toString();
            out.println("thread " + self.getId() + " " + tid + " " + self.getName() + ": Objects$Gift " + parcel.small + " "
                    + parcel.large + " 3 " + parcel.words[2] + " " + Parcel.shared);
        } catch (java.io.IOException e) {
            throw new IllegalStateException(e);
        }
        printed.countDown();
        // A new object starts in the young generation again.
        for (;;)
            LockSupport.parkNanos(new Gift(number), number * 150_000_000L);
    }
}
