import java.util.zip.Deflater;

/** Threads that burn CPU in Java, in one long native call, and in short ones from two callers. */
class Spin {
    static volatile long sink;

    static void count() {
        for (int i = 0; i < 1000; i++) sink++;
    }

    static void inJava() {
        while (true) count(); // Zero reaches no safepoint in a loop without a call
    }

    static void deflate(byte[] input, byte[] output) {
        Deflater deflater = new Deflater(Deflater.BEST_COMPRESSION);
        deflater.setInput(input);
        deflater.finish();
        deflater.deflate(output);
        deflater.end();
    }

    static void inLongCalls() {
        byte[] input = new byte[2 << 20], output = new byte[input.length];
        for (int i = 0, seed = 1; i < input.length; i++) input[i] = (byte) ((seed = seed * 69069 + 1) >>> 30);
        while (true) deflate(input, output);
    }

    static void compressing(byte[] input, byte[] output) {
        deflate(input, output);
    }

    static void asking(java.io.File file) {
        for (int i = 0; i < 100; i++) sink += file.length();
    }

    static void inShortCalls() {
        byte[] input = new byte[16 << 10], output = new byte[input.length];
        for (long turn = 0; ; sink = turn++) {
            compressing(input, output);
            asking(new java.io.File("/"));
        }
    }

    static void start() {
        Puppet.start("in Java", Spin::inJava);
        Puppet.start("in long calls", Spin::inLongCalls);
        Puppet.start("in short calls", Spin::inShortCalls);
    }
}
