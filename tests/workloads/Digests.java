import java.security.MessageDigest;

/** Spends its time in the SHA-512 intrinsic, which realigns its stack. */
public class Digests {
    static final byte[] BLOCK = new byte[8192];
    static long sink;

    static void digest(MessageDigest algorithm) {
        sink += algorithm.digest(BLOCK)[0];
    }

    public static void main(String[] arguments) throws Exception {
        MessageDigest algorithm = MessageDigest.getInstance("SHA-512");
        for (int round = 0; ; round++) {
            digest(algorithm);
            if (round == 30_000) {
                System.out.println("running");
            }
        }
    }
}
