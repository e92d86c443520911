import java.io.File;
import java.io.IOException;
import java.io.PrintStream;
import java.util.concurrent.locks.LockSupport;

/** Threads with long, odd and changing names, and threads that live for 3 ms. Each prints its tid, id and name. */
public class Names {
    static final String LONG = "data-plane-kafka-network-thread-1-ListenerName(PLAINTEXT)-PLAINTEXT-";
    static PrintStream out;
    static volatile long sink;

    static void announce() {
        Thread self = Thread.currentThread();
        try {
            out.println(new File("/proc/thread-self").toPath().toRealPath().getFileName() + " " + self.getId() + " " + self.getName());
        } catch (IOException e) {
            throw new IllegalStateException(e);
        }
    }

    static void spin(int milliseconds) {
        for (long end = System.nanoTime() + milliseconds * 1_000_000L; System.nanoTime() < end; )
            sink++;
    }

    static void asEven() {
        spin(3);
    }

    static void asOdd() {
        spin(3);
    }

    static void keepRenaming() {
        for (int i = 0; ; i++) {
            Thread.currentThread().setName(LONG + (i % 2 == 0 ? "even" : "odd"));
            if (i < 2)
                announce();
            if (i % 2 == 0)
                asEven();
            else
                asOdd();
            LockSupport.parkNanos(3_000_000);
        }
    }

    static void sleepForEver() {
        announce();
        for (;;)
            LockSupport.park();
    }

    static void brief() {
        announce();
        spin(3);
    }

    static void start(Runnable task, String name) {
        Thread thread = new Thread(task, name);
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] arguments) throws Exception {
        out = new PrintStream(System.out, true, "UTF-8");
        announce();
        start(Names::keepRenaming, "not yet renamed");
        start(Names::sleepForEver, LONG + "asleep");
        start(Names::sleepForEver, "café, 日本 and 😀, past the kernel's 15 bytes");
        start(Names::sleepForEver, "café, in Latin-1 and past 15 bytes");
        out.println("ready");
        for (int i = 0; System.in.available() == 0; i++) {
            start(Names::brief, "a thread that lives for a moment, " + i);
            spin(2);
            Thread.sleep(10);
        }
    }
}
