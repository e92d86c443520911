/** A second service, with no method in common with Cart. */
public final class Till {
    static volatile Object receipt;

    static void printReceipts() {
        for (int i = 0; i < 2000; i++) receipt = new char[512];
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        for (;;) {
            long start = System.nanoTime();
            while (System.nanoTime() - start < 5_000_000) printReceipts();
            Thread.sleep(20);
        }
    }
}
