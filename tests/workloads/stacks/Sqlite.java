import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;

/** Writes and reads a SQLite database through JDBC, with a function in Java that SQLite calls back. */
public class Sqlite {
    public static void main(String[] arguments) throws Exception {
        Class.forName("org.sqlite.JDBC");
        Connection database = DriverManager.getConnection("jdbc:sqlite:" + arguments[0]);
        org.sqlite.Function.create(database, "twice", new org.sqlite.Function() {
            @Override
            protected void xFunc() throws SQLException {
                result(2 * value_int(0));
            }
        });
        database.createStatement().execute("pragma synchronous = off");
        database.createStatement().execute("create table if not exists rows (id integer primary key, name text)");
        database.setAutoCommit(false);
        PreparedStatement write = database.prepareStatement("insert or replace into rows values (?, ?)");
        PreparedStatement read = database.prepareStatement("select twice(id), name from rows where id >= ? limit 200");
        System.out.println("running");
        for (int turn = 0; ; turn++) {
            for (int i = 0; i < 200; i++) {
                write.setInt(1, (turn * 200 + i) % 50_000);
                write.setString(2, "row " + i + " of turn " + turn);
                write.executeUpdate();
            }
            database.commit();
            read.setInt(1, turn * 77 % 40_000);
            try (ResultSet rows = read.executeQuery()) {
                while (rows.next()) {
                    rows.getString(2);
                }
            }
        }
    }
}
