/** Wants two whole CPUs. */
public class Thumbnails {
    static final int[] PIXELS = new int[1 << 16];

    static void scale() {
        for (int i = 1; i < PIXELS.length; i++) {
            PIXELS[i] = PIXELS[i - 1] * 31 + i;
        }
    }

    static void work() {
        while (true) {
            scale();
        }
    }

    public static void main(String[] arguments) {
        new Thread(Thumbnails::work, "scaler-0").start();
        new Thread(Thumbnails::work, "scaler-1").start();
        System.out.println("ready");
    }
}
