import io.netty.buffer.*;

public class Gateway {
    static final byte[] PAYLOAD = new byte[64 << 10];

    static void render(ByteBufAllocator allocator) {
        allocator.directBuffer(PAYLOAD.length).writeBytes(PAYLOAD).release();
    }

    static void audit(ByteBufAllocator allocator) {
        allocator.directBuffer(PAYLOAD.length).writeBytes(PAYLOAD); // never released
    }

    public static void main(String[] arguments) throws Exception {
        ByteBufAllocator allocator = ByteBufAllocator.DEFAULT;
        render(allocator);
        System.out.println("ready");
        for (int request = 0; ; request++) {
            render(allocator);
            if (request % 4 == 0) audit(allocator);
            Thread.sleep(2);
        }
    }
}
