import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.math.BigInteger;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.function.LongUnaryOperator;
import java.util.zip.CRC32;
import javax.crypto.Cipher;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/**
 * Threads that each spend their time in one of the places where a stack is hard to walk. The JVM is told never to
 * inline methods named apart*, and never to compile those named slow*.
 */
public class Chains extends Thread {
    static volatile long sink;
    final String scenario;

    Chains(String scenario) {
        super(null, null, scenario, 16 << 20);
        this.scenario = scenario;
    }

    public static void main(String[] scenarios) throws Exception {
        System.load(System.getProperty("library"));
        for (String scenario : scenarios) {
            new Chains(scenario).start();
        }
        System.out.println("running");
    }

    @Override
    public void run() {
        try {
            for (long turn = 0; ; turn++) {
                sink = apartTurn(turn);
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    long apartTurn(long turn) throws Throwable {
        switch (scenario) {
            case "calls": return apartCalls(turn);
            case "loops": return apartLoops(turn);
            case "dispatch": return apartDispatch(turn);
            case "adapters": return apartAdapters(turn);
            case "intrinsics": return apartIntrinsics(turn);
            case "handles": return apartHandles(turn);
            case "exceptions": return apartExceptions(turn);
            case "heap": return apartHeap(turn);
            case "safepoints": return apartSafepoints();
            case "deopts": return apartDeopts(turn);
            case "jni": return apartJni();
            case "oracle": return apartOracle(turn);
            case "deep": return apartDeep(1900);
            case "slowdeep": return slowDeep(1900);
            case "deeper": return apartDeep(3000);
            default: throw new IllegalArgumentException(scenario);
        }
    }

    // Methods so short that most of their time is prologue and epilogue.
    static long apartCalls(long x) {
        for (int i = 0; i < 1000; i++) {
            x = apartOne(x);
        }
        return x;
    }

    static long apartOne(long x) { return apartTwo(x) + 1; }
    static long apartTwo(long x) { return inlinedThree(x) + 2; }
    static long inlinedThree(long x) { return apartFour(x) + 3; }
    static long apartFour(long x) { return x * 31; }

    // Long enough to be entered through on-stack replacement.
    static long apartLoops(long x) {
        for (int i = 0; i < 50_000_000; i++) {
            x = inlinedOuter(x);
        }
        return x;
    }

    static long inlinedOuter(long x) { return inlinedInner(x) ^ x >>> 7; }
    static long inlinedInner(long x) { return x * 6364136223846793005L + 1; }

    interface Shape { long area(long x); }
    abstract static class Base implements Shape { abstract long edge(long x); }
    static class A extends Base { public long area(long x) { return x + 1; } long edge(long x) { return x - 1; } }
    static class B extends Base { public long area(long x) { return x + 2; } long edge(long x) { return x - 2; } }
    static class C extends Base { public long area(long x) { return x + 3; } long edge(long x) { return x - 3; } }
    static class D extends Base { public long area(long x) { return x + 4; } long edge(long x) { return x - 4; } }
    static final Base[] BASES = { new A(), new B(), new C(), new D() };
    static final Shape[] SHAPES = BASES;

    static long apartDispatch(long x) {
        for (int i = 0; i < 1000; i++) {
            x = SHAPES[i & 3].area(x);
            x = BASES[i & 3].edge(x);
        }
        return x;
    }

    // Back and forth between compiled and interpreted code, with more arguments than there are registers.
    static long apartAdapters(long x) {
        for (int i = 0; i < 1000; i++) {
            x = slowMiddle(x, 1, 2, 3, 4, 5, 6, 7, 8);
        }
        return x;
    }

    static long slowMiddle(long x, long a, long b, long c, long d, long e, long f, long g, long h) {
        long local = slowInner(x);
        return apartWide(local, a, b, c, d, e, f, g, h);
    }

    static long slowInner(long x) { return x + (long) Math.sqrt(x & 255); }

    static long apartWide(long x, long a, long b, long c, long d, long e, long f, long g, long h) {
        return x + a + b + c + d + e + f + g + h;
    }

    static class Tools {
        static final byte[] BYTES = new byte[4096], COPY = new byte[4096];
        static final Object[] OBJECTS = new Object[512], STRINGS = new String[512];
        static final int[] INTS = new int[2048];
        static final BigInteger BIG = BigInteger.ONE.shiftLeft(1500).subtract(BigInteger.TEN);
        static final MessageDigest[] DIGESTS = new MessageDigest[4];
        static final Cipher CIPHER;

        static {
            try {
                String[] names = { "SHA-512", "SHA-256", "SHA-1", "MD5" };
                for (int i = 0; i < names.length; i++) {
                    DIGESTS[i] = MessageDigest.getInstance(names[i]);
                }
                CIPHER = Cipher.getInstance("AES/CTR/NoPadding");
                CIPHER.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(new byte[16], "AES"), new IvParameterSpec(new byte[16]));
            } catch (Exception failure) {
                throw new AssertionError(failure);
            }
        }
    }

    static long apartIntrinsics(long x) throws Exception {
        Tools.DIGESTS[(int) (x & 3)].update(Tools.BYTES);
        Tools.CIPHER.update(Tools.BYTES, 0, 1024, Tools.COPY);
        CRC32 crc = new CRC32();
        crc.update(Tools.BYTES, 0, 4096);
        System.arraycopy(Tools.BYTES, 0, Tools.COPY, (int) (x & 7), 4000);
        System.arraycopy(Tools.OBJECTS, 0, Tools.STRINGS, 0, 512);
        Arrays.fill(Tools.INTS, (int) x);
        double real = Math.sin(x) + Math.pow(x, 1.5) + Math.log(x + 1) + Math.exp(x & 15) + Math.tan(x);
        return crc.getValue() + (long) real + Tools.BIG.multiply(Tools.BIG).bitLength() + System.nanoTime();
    }

    static class Targets {
        static MethodHandle handle;
        static Method method;
        static LongUnaryOperator[] lambdas = { x -> apartFour(x), x -> apartTwo(x), Chains::apartOne };

        static {
            try {
                MethodType type = MethodType.methodType(long.class, long.class);
                MethodHandle four = MethodHandles.lookup().findStatic(Chains.class, "apartFour", type);
                handle = MethodHandles.filterReturnValue(four, four);
                method = Chains.class.getDeclaredMethod("apartFour", long.class);
            } catch (ReflectiveOperationException failure) {
                throw new AssertionError(failure);
            }
        }
    }

    static long apartHandles(long x) throws Throwable {
        for (int i = 0; i < 300; i++) {
            x = (long) Targets.handle.invokeExact(x);
            x = (Long) Targets.method.invoke(null, x);
            x = Targets.lambdas[i % 3].applyAsLong(x);
        }
        return x;
    }

    static final RuntimeException READY_MADE = new RuntimeException();

    static long apartExceptions(long x) {
        for (int i = 0; i < 100; i++) {
            try {
                x += i % 8 == 0 ? slowThrower(i) : apartPasser(i);
            } catch (RuntimeException expected) {
                x++;
            }
        }
        return x;
    }

    static long slowThrower(int i) { return apartPasser(i) + 1; }
    static long apartPasser(int i) { return apartThrower(i, i == 7 ? null : BASES) + 1; }

    static long apartThrower(int i, Object[] array) {
        if (array.length + i > 0) {
            throw i == 3 ? new IllegalStateException() : READY_MADE;
        }
        return i;
    }

    static final Object[][] KEPT = new Object[1 << 14][];

    // Allocation's slow paths, the collectors' barriers, and monitors.
    static long apartHeap(long x) {
        for (int i = 0; i < 1000; i++) {
            x = inlinedInner(x);
            Object[] old = KEPT[(int) (x >>> 50)], fresh = new Object[1 + (i & 63)];
            KEPT[(int) (x >>> 30) & KEPT.length - 1] = fresh;
            synchronized (fresh) {
                fresh[0] = old == null ? new int[2][i & 7] : old.getClass();
            }
        }
        return x;
    }

    static long apartSafepoints() throws InterruptedException {
        Thread.sleep(1);
        return Thread.getAllStackTraces().size();
    }

    // Each redefinition throws away the compiled code of this thread's frames, and frees an old version.
    static long apartDeopts(long turn) {
        return Redefined.apartWork(turn);
    }

    static native void redefine(Class<?> redefined, byte[] bytes);

    static long apartJni() { return callBack(); }
    static native long callBack();
    static long calledBack() { return inlinedReader() + 1; }
    static long inlinedReader() { return readZeros() + 1; }
    static native long readZeros();

    // Once it is warm, has JVMTI print this stack, and stays there.
    static long apartOracle(long turn) {
        LongUnaryOperator lambda = x -> inlinedAsker(x) + 1;
        return lambda.applyAsLong(turn) + 1;
    }

    static long inlinedAsker(long turn) { return slowAsker(turn) + 1; }
    static long slowAsker(long turn) { return apartAsker(turn) + 1; }
    static long apartAsker(long turn) { return printStackAndSpin(turn) + 1; }
    static native long printStackAndSpin(long turn);

    static long apartDeep(int depth) { return depth == 0 ? apartCalls(depth) + apartLoops(0) : apartDeep(depth - 1) + 1; }
    static long slowDeep(int depth) { return depth == 0 ? apartCalls(depth) + apartLoops(0) : slowDeep(depth - 1) + 1; }
}

class Redefined {
    static long apartWork(long x) {
        for (int i = 0; i < 200_000; i++) {
            x = inlinedStep(x, i);
        }
        return x;
    }

    static long inlinedStep(long x, int i) { return Redefiner.apartPerhaps(x, i) + 1; }
}

class Redefiner {
    static final byte[] BYTES = ClassFiles.read("Redefined");

    static long apartPerhaps(long x, int i) {
        if (i == 150_000) {
            Chains.redefine(Redefined.class, BYTES);
        }
        return x * 31;
    }
}
