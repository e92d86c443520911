package orders;

import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.Statement;
import javax.sql.DataSource;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/**
 * A Spring Boot service with two faults. /report keeps a pooled connection during a slow remote call, which starves
 * /order. /rate waits while it holds a monitor, which on JDK 21 pins its carrier.
 */
@SpringBootApplication
@RestController
public class Orders {
    private final DataSource pool;
    private final Object rates = new Object();

    Orders(DataSource pool) {
        this.pool = pool;
    }

    @GetMapping("/order")
    String order() throws Exception {
        try (Connection connection = pool.getConnection();
                Statement statement = connection.createStatement();
                ResultSet rows = statement.executeQuery("select 1")) {
            return rows.next() ? rows.getString(1) : "";
        }
    }

    @GetMapping("/report")
    String report() throws Exception {
        try (Connection connection = pool.getConnection()) {
            callBilling();
            return connection.getSchema();
        }
    }

    @GetMapping("/rate")
    String rate() throws Exception {
        synchronized (rates) {
            fetchRates();
        }
        return "1.0";
    }

    private void callBilling() throws InterruptedException {
        Thread.sleep(300);
    }

    private void fetchRates() throws InterruptedException {
        Thread.sleep(100);
    }

    public static void main(String[] arguments) {
        SpringApplication.run(Orders.class, arguments);
    }
}
