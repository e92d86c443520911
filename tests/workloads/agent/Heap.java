import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;

/** Allocates known amounts from known methods. Sizes include an array's 16-byte header. */
class Heap {
    static final int KB = 1024, MB = KB * KB;

    static volatile Object sink;
    static final List<Object> kept = new ArrayList<>();

    static byte[] small() {
        return new byte[128 - 16];
    }

    static byte[] medium(int size) {
        return new byte[size - 16];
    }

    static byte[] huge(int size) {
        return new byte[size - 16];
    }

    /** As many megabytes of each size, in turns. */
    static void mix(int megabytes, int mediumSize, int hugeSize, int keep) {
        for (long done = 0; done < (long) megabytes * MB; done += hugeSize) {
            use(huge(hugeSize), keep);
            for (int i = 0; i < hugeSize / mediumSize; i++) {
                use(medium(mediumSize), keep);
                for (int j = 0; j < mediumSize / 128; j++) use(small(), keep);
            }
        }
    }

    /** The same, but with a random number of small objects in each turn. Returns their megabytes. */
    static long shuffle(int megabytes, int mediumSize, int hugeSize) {
        java.util.Random random = new java.util.Random(1);
        long smallBytes = 0;
        for (long done = 0; done < (long) megabytes * MB; done += hugeSize) {
            sink = huge(hugeSize);
            for (int i = 0; i < hugeSize / mediumSize; i++) {
                sink = medium(mediumSize);
                for (int j = random.nextInt(mediumSize / 64 + 1); j > 0; j--, smallBytes += 128) sink = small();
            }
        }
        return smallBytes / MB;
    }

    static void use(Object object, int keep) {
        sink = object;
        if (keep != 0) kept.add(object);
    }

    static void garbage(int megabytes) {
        for (int i = 0; i < megabytes * 256; i++) sink = new byte[4 * KB - 16];
    }

    static void humongous(int count) {
        for (int i = 0; i < count; i++) sink = new byte[2 * MB];
        sink = null;
    }

    interface Tracked {
        int BEFORE_ALL_FIELDS = 0; // interfaces' fields shift the numbers of the others
    }

    static class Base {
        Object unused;
    }

    static class Session extends Base implements Tracked {
        long id;
        byte[] history;
    }

    static final Map<Integer, Session> SESSIONS = new HashMap<>();
    static final List<WeakReference<byte[]>> decoys = new ArrayList<>();
    static final Object[] cache = new Object[256];
    static int cached;

    static void leak() {
        Session session = new Session();
        session.history = new byte[64 * KB - 16];
        decoys.add(new WeakReference<>(session.history));
        SESSIONS.put(SESSIONS.size(), session);
    }

    static void fillCache() {
        cache[cached++ % cache.length] = new byte[4 * KB - 16];
    }

    /** Each request leaks 64 KB, turns over the 1 MB cache, and makes a thousand times the leak in garbage. */
    static void serve(int requests) {
        for (int i = 0; i < requests; i++) {
            leak();
            for (int j = 0; j < cache.length; j++) fillCache();
            garbage(63);
        }
    }

    static byte[] scratch() {
        return new byte[MB];
    }

    /** A thread has the sessions in a local variable, and an array that nothing else holds, until the JVM ends. */
    static void borrow() throws InterruptedException {
        java.util.concurrent.CountDownLatch holding = new java.util.concurrent.CountDownLatch(1);
        Puppet.start("borrower", () -> {
            Map<Integer, Session> sessions = SESSIONS;
            byte[] history = sessions.get(0).history, own = scratch();
            holding.countDown();
            Puppet.sleep(Long.MAX_VALUE);
            sink = new Object[] {sessions, history, own};
        });
        holding.await();
    }

    /** One after another, each long enough to be seen. */
    static void linger(int threads) throws InterruptedException {
        for (int i = 0; i < threads; i++) {
            Puppet.start("lingering", () -> {
                garbage(8);
                Puppet.sleep(300);
            }).join();
        }
    }

    static class Hoard extends Churn.Loader {
        byte[] load = new byte[4 * MB];
    }

    /** Only a local variable holds a loader that has defined a class. */
    static void hoard() throws Exception {
        Hoard[] passed = {new Hoard()};
        passed[0].define(Churn.bytesOf(1));
        java.util.concurrent.CountDownLatch holding = new java.util.concurrent.CountDownLatch(1);
        Puppet.start("hoarder", () -> {
            Hoard own = passed[0];
            passed[0] = null;
            holding.countDown();
            Puppet.sleep(Long.MAX_VALUE);
            sink = own;
        });
        holding.await();
    }

    /** Two classes from one stack. */
    static void keepArrays() {
        for (int i = 0; i < 40; i++) kept.add(java.lang.reflect.Array.newInstance(i < 20 ? float.class : int.class, MB / 4));
    }

    static class Link {
        Link next;
        byte[] load;
    }

    static Link chain;

    static void chain(int length) {
        chain = new Link();
        chain.load = new byte[MB];
        for (int i = 0; i < length; i++) {
            Link link = new Link();
            link.next = chain;
            chain = link;
        }
    }

    static final Map<Integer, String> NAMES = new HashMap<>();

    static void leakStrings(int count, int length) {
        for (int i = 0; i < count; i++) NAMES.put(NAMES.size(), new String(new char[length]));
    }

    static java.lang.ref.SoftReference<byte[]> soft;

    static void holdSoftly() {
        soft = new java.lang.ref.SoftReference<>(new byte[8 * MB]);
    }

    static Object[] spike;

    /** Keeps the heap full for a while, and then lets go of all of it. */
    static void spike() {
        for (long end = System.nanoTime() + 500_000_000; System.nanoTime() < end; ) {
            for (int length = 2000; length > 0; length /= 40) {
                try {
                    while (true) spike = new Object[] {spike, new long[length]};
                } catch (OutOfMemoryError e) {
                    continue;
                }
            }
        }
        spike = null;
    }

    static void descend(int depth) {
        if (depth > 0) descend(depth - 1);
        else garbage(4);
    }

    static final AtomicLong turns = new AtomicLong();

    /** Threads that allocate, contend and park until the JVM ends. */
    static void bustle(int threads) {
        List<Object> shared = Collections.synchronizedList(new ArrayList<>());
        java.util.concurrent.Semaphore permits = new java.util.concurrent.Semaphore(2);
        for (int i = 0; i < threads; i++) {
            Puppet.start("a busy thread with a long name, " + i, () -> {
                while (true) {
                    permits.acquireUninterruptibly();
                    synchronized (shared) {
                        if (shared.size() > 100) shared.clear();
                        shared.add(new byte[32 * KB]);
                        Puppet.sleep(1);
                    }
                    permits.release();
                    turns.incrementAndGet();
                }
            });
        }
    }

    static void awaitTurns(int count) {
        for (long goal = turns.get() + count; turns.get() < goal; ) Puppet.sleep(1);
    }

    static void brieflyOnThreads(int threads) throws InterruptedException {
        for (int i = 0; i < threads; i++) Puppet.start("brief " + i, () -> garbage(4)).join();
    }

    static void onVirtualThreads(int threads) throws Exception {
        for (int i = 0; i < threads; i++) {
            Runnable task = () -> garbage(4);
            ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
        }
    }
}
