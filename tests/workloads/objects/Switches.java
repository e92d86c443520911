import java.util.Scanner;
import java.util.concurrent.locks.LockSupport;

/** For the benchmark. Reads commands: "yield N" and "spin N" on one virtual thread 100 calls deep, "park N" for N threads. */
public class Switches {
    static volatile long sink;

    static void descend(int depth, String command, long count) {
        if (depth > 0) {
            descend(depth - 1, command, count);
            return;
        }
        Thread.yield();
        if (command.equals("yield"))
            keepYielding(count);
        else
            spin(count);
    }

    static void keepYielding(long count) {
        for (long i = 0; i < count; i++)
            Thread.yield();
    }

    static void spin(long count) {
        long value = 1;
        for (long i = 0; i < count; i++)
            value = value * 31 + (value >> 7);
        sink = value;
    }

    static void parkForEver() {
        for (;;)
            LockSupport.park();
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNext(); System.out.println("done")) {
            String command = input.next();
            long count = input.nextLong();
            if (!command.equals("park"))
                Thread.startVirtualThread(() -> descend(100, command, count)).join();
            for (long i = 0; command.equals("park") && i < count; i++)
                Thread.startVirtualThread(Switches::parkForEver);
        }
    }
}
