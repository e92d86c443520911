import java.util.concurrent.locks.LockSupport;

/** Parks on a blocker, briefly and for long in turns. */
public final class Naps {
    public static void main(String[] arguments) {
        System.out.println("ready");
        for (Object blocker = new Object();;) {
            LockSupport.parkNanos(blocker, 100_000);
            LockSupport.parkNanos(blocker, 20_000_000);
        }
    }
}
