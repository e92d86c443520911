/** Burns CPU for a moment for each line of its input. */
public class OnRequest {
    static long total;

    static void work() {
        for (long end = System.nanoTime() + 300_000_000L; System.nanoTime() < end; ) {
            for (int i = 0; i < 100_000; i++) total += total >> 3 ^ i;
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        while (System.in.read() == '\n') {
            work();
            System.out.println("done");
        }
    }
}
