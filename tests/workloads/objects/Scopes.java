import java.util.concurrent.StructuredTaskScope;

/** Three threads wait in a scope of the main thread, and each has five more asleep in a scope of its own. */
public class Scopes {
    static Object outer() throws InterruptedException {
        return fork(5, false);
    }

    static Object inner() throws InterruptedException {
        Thread.sleep(600_000);
        return null;
    }

    static Object fork(int threads, boolean isFirst) throws InterruptedException {
        try (var scope = StructuredTaskScope.open()) {
            for (int i = 0; i < threads; i++)
                scope.fork(() -> isFirst ? outer() : inner());
            System.out.println("forked");
            return scope.join();
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        fork(3, true);
    }
}
