import java.util.concurrent.locks.LockSupport;

/** Classes, threads, locks and survivors that come and go at a steady pace, for ever or for a number of rounds. */
public class Soak {
    static final long ROUND_NANOS = 100_000_000;
    static final int LOADERS_PER_ROUND = Integer.getInteger("loaders", 12);
    /** HotSpot keeps every name that an array class has had. */
    static final int NAMES = Integer.getInteger("names", 1_000_000);
    static final Object[] survivors = new Object[2000];

    public static void main(String[] arguments) throws Exception {
        long rounds = arguments.length > 0 ? Long.parseLong(arguments[0]) : Long.MAX_VALUE;
        System.out.println("ready");
        for (int round = 1; round <= rounds; round++) {
            long end = System.nanoTime() + ROUND_NANOS;
            int slot = round % survivors.length;
            Puppet.start("worker-" + round, () -> survivors[slot] = new byte[8192]);
            Churn.pass(LOADERS_PER_ROUND, Integer.MAX_VALUE, round % 50 == 0 ? LOADERS_PER_ROUND : 0);
            Churn.defined %= NAMES;
            Contention.contend(1, 12);
            if (round % 10 == 0) getCompiled();
            if (round % 50 == 0) System.gc();
            LockSupport.parkNanos(end - System.nanoTime());
        }
    }

    /** So that the code cache churns too. */
    static void getCompiled() throws Exception {
        Class<?> type = new Churn.Loader().define(Churn.bytesOf(++Churn.defined));
        for (int i = 0; i < 100; i++) Churn.run(type);
    }
}
