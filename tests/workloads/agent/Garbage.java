import java.util.ArrayList;
import java.util.List;

/** Makes the kinds of garbage that a profiler's references could keep in the heap. It rests now and then, so that a
 *  concurrent collector keeps up on a busy machine. */
class Garbage {
    static final int KB = 1024;

    static volatile Object sink;
    static final List<byte[]> leaked = new ArrayList<>();

    static void arrays(int count, int kilobytes) {
        for (int i = 0; i < count; i++) {
            sink = new byte[kilobytes * KB];
            if (i * kilobytes % (4 * KB) == 0) Puppet.sleep(2);
        }
    }

    static class Node {
        Node next;
        final byte[] load = new byte[200];
    }

    static Node tail = new Node();

    /** Only the last node is alive, but each of the others leads to all that came after it. */
    static void queue(int megabytes) {
        for (int i = 0; i < megabytes * 4 * KB; i++) {
            tail = tail.next = new Node();
            if (i % (8 * KB) == 0) Puppet.sleep(2);
        }
    }

    static void leak(int kilobytes) {
        leaked.add(new byte[kilobytes * KB]);
    }

    /** Each leaked array is followed by four that are garbage. */
    static void leakArrays(int count, int kilobytes) {
        for (int i = 0; i < count; i++) {
            leak(kilobytes);
            arrays(4, kilobytes);
        }
    }

    /** Leaves gaps between large arrays, and then needs more room in one piece than there is without moving them. */
    static void fragment(int count, int kilobytes, int neededKilobytes) {
        List<byte[]> gaps = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            gaps.add(new byte[kilobytes * KB]);
            leak(kilobytes);
        }
        gaps.clear();
        sink = new byte[neededKilobytes * KB];
        sink = null;
    }
}
