import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;

/** Books entries into the SQLite file that is its argument, and commits each by itself. */
public class Ledger {
    static void book(Connection database, PreparedStatement insert, long cents) throws SQLException {
        insert.setLong(1, cents);
        insert.executeUpdate();
        database.commit();
    }

    public static void main(String[] arguments) throws Exception {
        try (Connection database = DriverManager.getConnection("jdbc:sqlite:" + arguments[0])) {
            database.createStatement().execute("create table entries (cents integer)");
            database.setAutoCommit(false);
            PreparedStatement insert = database.prepareStatement("insert into entries values (?)");
            System.out.println("ready");
            for (long cents = 0; cents < 10_000_000; cents++) {
                book(database, insert, cents);
            }
        }
    }
}
