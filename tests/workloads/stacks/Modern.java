import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/** Virtual threads and foreign functions. As in Chains, methods named apart* are never inlined. */
public class Modern {
    static volatile long sink;

    public static void main(String[] arguments) throws Throwable {
        for (int i = 0; i < 4; i++) {
            Thread.startVirtualThread(() -> apartDescend(40));
        }
        Thread.currentThread().setName("foreign");
        Linker linker = Linker.nativeLinker();
        MethodHandle sort = linker.downcallHandle(linker.defaultLookup().find("qsort").orElseThrow(),
                FunctionDescriptor.ofVoid(ValueLayout.ADDRESS, ValueLayout.JAVA_LONG, ValueLayout.JAVA_LONG, ValueLayout.ADDRESS));
        MethodHandle compare = MethodHandles.lookup().findStatic(Modern.class, "apartCompare",
                MethodType.methodType(int.class, long.class, long.class));
        MemorySegment callback = linker.upcallStub(compare,
                FunctionDescriptor.of(ValueLayout.JAVA_INT, ValueLayout.JAVA_LONG, ValueLayout.JAVA_LONG), Arena.global());
        MemorySegment items = Arena.global().allocate(4 * 64);
        apartSort(sort, items, callback);
        System.out.println("running");
        while (true) {
            apartSort(sort, items, callback);
        }
    }

    static void apartSort(MethodHandle sort, MemorySegment items, MemorySegment callback) throws Throwable {
        sort.invokeExact(items, 64L, 4L, callback);
    }

    static int apartCompare(long one, long other) {
        return Long.compare(apartWork(one, 20), other);
    }

    // After a yield, only the newest frames come back to the carrier's stack.
    static long apartDescend(int depth) {
        while (depth == 0) {
            Thread.yield();
            sink = apartWork(sink, 2000);
        }
        return apartDescend(depth - 1) + 1;
    }

    static long apartWork(long x, int turns) {
        for (int i = 0; i < turns; i++) {
            x = x * 31 + (x >>> 9);
        }
        return x;
    }
}
