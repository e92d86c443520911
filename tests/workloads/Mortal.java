import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;

/** Computes until a line on its input says how to end: "segv", "heap", or an exit status. */
public class Mortal {
    static volatile long sink;

    static void lastWork() throws Exception {
        while (System.in.available() == 0) {
            for (int i = 0; i < 100_000; i++) sink += i;
        }
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        lastWork();
        String order = new Scanner(System.in).nextLine();
        if (order.equals("segv")) {
            Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
            field.setAccessible(true);
            field.getType().getMethod("putAddress", long.class, long.class).invoke(field.get(null), 0L, 0L);
        }
        List<byte[]> kept = new ArrayList<>();
        while (order.equals("heap")) kept.add(new byte[1 << 20]);
        System.exit(Integer.parseInt(order));
    }
}
