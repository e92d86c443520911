import io.opentelemetry.api.trace.Span;
import java.util.concurrent.CountDownLatch;

/** A request starts a thread, which keeps the request's context and waits for ever. A line of input ends the request. */
public class Lingering {
    public static void main(String[] arguments) throws Exception {
        Span request = Traced.Sdk.tracer().spanBuilder("GET /start").startSpan();
        CountDownLatch inSpan = new CountDownLatch(1);
        new Thread(() -> {
            request.makeCurrent();
            inSpan.countDown();
            try {
                new CountDownLatch(1).await();
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
        }, "lingering").start();
        inSpan.await();
        System.out.println("ready");
        System.in.read();
        request.end();
        System.out.println(System.currentTimeMillis());
    }
}
