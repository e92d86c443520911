import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;

/** Allocates, for so many milliseconds, in a comparator that the C library's qsort calls. */
public class Upcalls {
    static volatile Object sink;

    static int compare(MemorySegment one, MemorySegment other) {
        sink = new byte[32 << 10];
        return 0;
    }

    public static void main(String[] arguments) throws Throwable {
        Linker linker = Linker.nativeLinker();
        var address = ValueLayout.ADDRESS;
        var size = ValueLayout.JAVA_LONG;
        MethodHandle qsort = linker.downcallHandle(
                linker.defaultLookup().findOrThrow("qsort"), FunctionDescriptor.ofVoid(address, size, size, address));
        FunctionDescriptor type = FunctionDescriptor.of(ValueLayout.JAVA_INT, address, address);
        MethodHandle compare = MethodHandles.lookup().findStatic(Upcalls.class, "compare", type.toMethodType());
        MemorySegment comparator = linker.upcallStub(compare, type, Arena.global()), two = Arena.global().allocate(2);
        for (long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000; System.nanoTime() < end; ) {
            qsort.invokeExact(two, 2L, 1L, comparator);
            Thread.sleep(1);
        }
    }
}
