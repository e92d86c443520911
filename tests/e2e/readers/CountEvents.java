import java.io.File;
import java.util.Map;
import java.util.TreeMap;
import one.jfr.JfrReader;
import one.jfr.MethodRef;
import one.jfr.StackTrace;
import one.jfr.event.AllocationSample;
import one.jfr.event.ContendedLock;
import one.jfr.event.Event;
import one.jfr.event.ExecutionSample;
import one.jfr.event.LiveObject;
import one.jfr.event.MallocEvent;
import org.openjdk.jmc.common.IMCFrame;
import org.openjdk.jmc.common.IMCStackTrace;
import org.openjdk.jmc.common.item.IItem;
import org.openjdk.jmc.common.item.IItemIterable;
import org.openjdk.jmc.common.item.IMemberAccessor;
import org.openjdk.jmc.flightrecorder.JfrAttributes;
import org.openjdk.jmc.flightrecorder.JfrLoaderToolkit;

/**
 * Prints "READER KIND EVENTS WITH_THREAD FRAMES" for Mission Control's parser and async-profiler's converter.
 * A frame counts only if its method and class resolve.
 */
public class CountEvents {
    private static final Map<String, long[]> totals = new TreeMap<>();

    public static void main(String[] arguments) throws Exception {
        missionControl(arguments[0]);
        converter(arguments[0]);
        totals.forEach((key, sums) -> System.out.println(key + " " + sums[0] + " " + sums[1] + " " + sums[2]));
    }

    private static void add(String key, boolean hasThread, long frames) {
        long[] sums = totals.computeIfAbsent(key, absent -> new long[3]);
        sums[0]++;
        sums[1] += hasThread ? 1 : 0;
        sums[2] += frames;
    }

    private static void missionControl(String path) throws Exception {
        for (IItemIterable items : JfrLoaderToolkit.loadEvents(new File(path))) {
            IMemberAccessor<?, IItem> thread = items.getType().getAccessorKeys().keySet().stream()
                    .filter(key -> key.getIdentifier().matches("(event|sampled)Thread"))
                    .findFirst().map(key -> items.getType().getAccessor(key)).orElse(null);
            IMemberAccessor<IMCStackTrace, IItem> stack = JfrAttributes.EVENT_STACKTRACE.getAccessor(items.getType());
            for (IItem item : items) {
                IMCStackTrace trace = stack == null ? null : stack.getMember(item);
                long frames = trace == null ? 0 : trace.getFrames().stream().filter(CountEvents::resolves).count();
                add("jmc " + items.getType().getIdentifier(), thread != null && thread.getMember(item) != null, frames);
            }
        }
    }

    private static boolean resolves(IMCFrame frame) {
        return frame.getMethod() != null && frame.getMethod().getMethodName() != null
                && frame.getMethod().getType().getFullName() != null;
    }

    private static void converter(String path) throws Exception {
        try (JfrReader reader = new JfrReader(path)) {
            for (Event event; (event = reader.readEvent()) != null; ) {
                if (!(event instanceof ExecutionSample || event instanceof AllocationSample
                        || event instanceof LiveObject || event instanceof ContendedLock || event instanceof MallocEvent))
                    continue;
                StackTrace trace = reader.stackTraces.get(event.stackTraceId);
                long frames = 0;
                for (long id : trace == null ? new long[0] : trace.methods) {
                    MethodRef method = reader.methods.get(id);
                    if (method != null && reader.symbols.get(method.name) != null
                            && reader.symbols.get(reader.classes.get(method.cls).name) != null)
                        frames++;
                }
                add("converter " + event.getClass().getSimpleName(), reader.threads.get(event.tid) != null, frames);
            }
        }
    }
}
