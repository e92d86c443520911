import java.util.concurrent.locks.LockSupport;

/** Classes, threads, locks and survivors that come and go at a steady pace, for ever or for a number of rounds. */
public class Soak {
    static final long ROUND_NANOS = 100_000_000;
    static final Object[] survivors = new Object[2000];

    public static void main(String[] arguments) throws Exception {
        long rounds = arguments.length > 0 ? Long.parseLong(arguments[0]) : Long.MAX_VALUE;
        System.out.println("ready");
        for (int round = 1; round <= rounds; round++) {
            long end = System.nanoTime() + ROUND_NANOS;
            int slot = round % survivors.length;
            Puppet.start("worker-" + round, () -> survivors[slot] = new byte[8192]);
            Churn.pass(12, Integer.MAX_VALUE, round % 50 == 0 ? 12 : 0);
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
