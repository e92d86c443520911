import java.util.Random;
import org.rocksdb.*;

public class Catalog {
    static final Random random = new Random(1);

    static byte[] anyKey() {
        return ("item" + random.nextInt(20_000)).getBytes();
    }

    static void store(RocksDB db) throws RocksDBException {
        byte[] value = new byte[4096];
        random.nextBytes(value);
        db.put(anyKey(), value);
    }

    static boolean find(RocksDB db) {
        try (RocksIterator items = db.newIterator()) {
            items.seek(anyKey());
            return items.isValid();
        }
    }

    static boolean browse(RocksDB db) {
        RocksIterator items = db.newIterator(); // never closed
        items.seek(anyKey());
        return items.isValid();
    }

    /** With a number of rounds, it leaks nothing, and runs that many as fast as it can for each line of its input. */
    public static void main(String[] arguments) throws Exception {
        RocksDB.loadLibrary();
        RocksDB db = RocksDB.open(new Options().setCreateIfMissing(true).setWriteBufferSize(8 << 20), arguments[0]);
        System.out.println("ready");
        while (arguments.length > 1 && System.in.read() >= 0) {
            for (int round = Integer.parseInt(arguments[1]); round > 0; round--) {
                store(db);
                find(db);
            }
            System.out.println("done");
        }
        while (arguments.length == 1) {
            for (int i = 0; i < 8; i++) store(db);
            for (int i = 0; i < 10; i++) find(db);
            for (int i = 0; i < 4; i++) browse(db);
            Thread.sleep(10);
        }
    }
}
