import io.opentelemetry.api.trace.Tracer;

/** Runs Bench within a span that has a parent. */
public class InSpan {
    public static void main(String[] arguments) throws Exception {
        Tracer tracer = Traced.Sdk.tracer();
        tracer.spanBuilder("GET /bench").startSpan().makeCurrent();
        tracer.spanBuilder("query").startSpan().makeCurrent();
        Bench.main(arguments);
    }
}
