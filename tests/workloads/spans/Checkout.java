package checkout;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.sql.Connection;
import java.sql.Statement;
import java.util.concurrent.CountDownLatch;
import javax.sql.DataSource;
import org.slf4j.LoggerFactory;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/**
 * A Spring Boot service that knows nothing of tracing. /slow computes, queries its database, and waits 300 ms for a lock,
 * 400 ms for a socket and 200 ms in a sleep.
 */
@SpringBootApplication
@RestController
public class Checkout {
    private final DataSource database;
    private final Object stock = new Object();
    private volatile long sum;

    Checkout(DataSource database) {
        this.database = database;
    }

    @GetMapping("/slow")
    String slow() throws Exception {
        LoggerFactory.getLogger(Checkout.class).info("checking out");
        price();
        query();
        reserve();
        charge();
        Thread.sleep(200);
        return "paid";
    }

    @GetMapping("/items/{id}")
    String item(@PathVariable("id") int id) {
        for (int i = 0; i < 200_000; i++) sum += i;
        return "item " + id;
    }

    private void price() {
        for (int i = 0; i < 40_000_000; i++) sum += i;
    }

    private void query() throws Exception {
        try (Connection connection = database.getConnection(); Statement statement = connection.createStatement()) {
            statement.execute("select sum(x * rand()) from system_range(1, 1000000)");
        }
    }

    private void reserve() throws InterruptedException {
        CountDownLatch held = new CountDownLatch(1);
        new Thread(() -> {
            synchronized (stock) {
                held.countDown();
                pause(300);
            }
        }).start();
        held.await();
        synchronized (stock) {
            sum++;
        }
    }

    private void charge() throws IOException {
        try (ServerSocket bank = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
                Socket client = new Socket(bank.getInetAddress(), bank.getLocalPort());
                Socket accepted = bank.accept()) {
            new Thread(() -> {
                pause(400);
                try {
                    accepted.shutdownOutput();
                } catch (IOException e) {
                    throw new IllegalStateException(e);
                }
            }).start();
            client.getInputStream().read();
        }
    }

    private static void pause(long ms) {
        try {
            Thread.sleep(ms);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] arguments) {
        SpringApplication.run(Checkout.class, arguments);
    }
}
