import io.opentelemetry.api.GlobalOpenTelemetry;
import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.Tracer;
import io.opentelemetry.context.Context;
import io.opentelemetry.context.Scope;
import io.opentelemetry.sdk.trace.ReadWriteSpan;
import io.opentelemetry.sdk.trace.ReadableSpan;
import io.opentelemetry.sdk.trace.SdkTracerProvider;
import io.opentelemetry.sdk.trace.SpanProcessor;
import java.io.PrintStream;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Threads that serve made-up requests under OpenTelemetry: Traced sdk|agent platform|virtual TABLE [SECONDS]
 *
 * <p>Each request's number is spelled by the frames `zero` and `one` of its stack, and the file TABLE has its ids. So
 * every stack says which span it should have. Request 0 never ends.
 */
public class Traced {
    static final int BITS = 20;
    static final AtomicInteger numbers = new AtomicInteger(1);
    static final ThreadLocal<?>[] others = new ThreadLocal<?>[40]; // which collide with the library's
    static final Object monitor = new Object();
    static final ReentrantLock lock = new ReentrantLock();
    static final Object[] kept = new Object[256]; // gives the GC something to move
    static Tracer tracer;
    static PrintStream table;
    static volatile long sum;

    /** Without a processor, the SDK makes no spans. */
    static class Sdk implements SpanProcessor {
        static Tracer tracer() {
            return SdkTracerProvider.builder().addSpanProcessor(new Sdk()).build().get("test");
        }

        public void onStart(Context parent, ReadWriteSpan span) {}

        public boolean isStartRequired() {
            return false;
        }

        public void onEnd(ReadableSpan span) {}

        public boolean isEndRequired() {
            return true;
        }
    }

    static void spell(int number, int left) throws Exception {
        if (left == 0) request(number);
        else if ((number >> (left - 1) & 1) == 0) zero(number, left - 1);
        else one(number, left - 1);
    }

    static void zero(int number, int left) throws Exception {
        spell(number, left);
    }

    static void one(int number, int left) throws Exception {
        spell(number, left);
    }

    static void request(int number) throws Exception {
        Span root = tracer.spanBuilder(number % 2 == 0 ? "GET /even" : "GET /ödd/€").startSpan();
        try (Scope outer = root.makeCurrent()) {
            Span child = tracer.spanBuilder("query").startSpan();
            String ids = root.getSpanContext().getSpanId() + " " + child.getSpanContext().getSpanId();
            table.println(number + " " + root.getSpanContext().getTraceId() + " " + ids);
            inRoot(number);
            try (Scope inner = child.makeCurrent()) {
                inChild(number);
                child.end();
                if (number % 8 == 1) outside(number); // a span that has ended is still current
            }
        }
        root.end();
        outside(number);
    }

    static void inRoot(int number) throws Exception {
        if (number == 0) {
            System.out.println("ready");
            Thread.sleep(Long.MAX_VALUE);
        }
        work(number);
        synchronized (monitor) {
            Thread.sleep(8);
        }
    }

    static void inChild(int number) throws Exception {
        work(number);
        lock.lock();
        try {
            Thread.sleep(number % 4 == 0 ? 30 : 1);
        } finally {
            lock.unlock();
        }
    }

    static void outside(int number) throws Exception {
        work(number);
        Thread.sleep(2);
    }

    static void work(int number) {
        for (int i = 0; i < 200; i++) {
            kept[(number + i) % kept.length] = new byte[1024];
            for (int step = 0; step < 1000; step++) sum += step;
        }
    }

    static void serve(boolean hangs) {
        for (ThreadLocal<?> other : others) other.get();
        try {
            while (true) spell(hangs ? 0 : numbers.getAndIncrement(), BITS);
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    static void start(boolean isVirtual, Runnable task) throws Exception {
        if (isVirtual) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
        else new Thread(task).start();
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < others.length; i++) others[i] = new ThreadLocal<>();
        tracer = arguments[0].equals("agent")
                ? GlobalOpenTelemetry.getTracer("test")
                : Sdk.tracer();
        table = new PrintStream(arguments[2]);
        boolean isVirtual = arguments[1].equals("virtual");
        for (int i = 0; i < 4; i++) start(isVirtual, () -> serve(false));
        while (numbers.get() < 12) Thread.sleep(10);
        start(isVirtual, () -> serve(true));
        Thread.sleep(arguments.length > 3 ? Long.parseLong(arguments[3]) * 1000 : Long.MAX_VALUE);
        System.exit(0);
    }
}
