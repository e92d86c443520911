import java.lang.reflect.*;
import java.nio.ByteBuffer;
import java.util.*;

/** Takes native memory as each line of its input says: a method of this class or a function of natives.cpp, and a number. */
public class Natives {
    static final int MIB = 1 << 20;
    static final List<Object> kept = new ArrayList<>();

    static native long call(String function, long number);

    static long viaUnsafe(long mib) throws Exception {
        Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Object unsafe = field.get(null);
        Method allocate = unsafe.getClass().getMethod("allocateMemory", long.class);
        for (long i = 0; i < 64 * mib; i++) allocate.invoke(unsafe, pace(i, MIB / 64));
        return 0;
    }

    static long viaBuffers(long mib) throws Exception {
        for (long i = 0; i < 64 * mib; i++) kept.add(ByteBuffer.allocateDirect(pace(i, MIB / 64)));
        return 0;
    }

    static long viaArena(long mib) throws Exception {
        Class<?> arenas = Class.forName("java.lang.foreign.Arena");
        Object arena = arenas.getMethod("global").invoke(null);
        Method allocate = arenas.getMethod("allocate", long.class, long.class);
        for (long i = 0; i < 64 * mib; i++) allocate.invoke(arena, pace(i, MIB / 64), 8);
        return 0;
    }

    static long growHeap(long mib) {
        for (long i = 0; i < 16 * mib; i++) kept.add(new byte[MIB / 16]);
        return 0;
    }

    /** Bursts are subsampled, which would widen the error. */
    static int pace(long index, int size) throws InterruptedException {
        if (index % 64 == 0) Thread.sleep(2);
        return size;
    }

    static long run(String name, long number) throws Exception {
        for (Method method : Natives.class.getDeclaredMethods())
            if (method.getName().equals(name)) return (Long) method.invoke(null, number);
        System.load(System.getProperty("library"));
        return call(name, number);
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNext(); )
            System.out.println("done " + run(input.next(), input.nextLong()));
    }
}
