import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Orders BROKER [FLUSH_EVERY [PAUSE_MS]]: four producers for a Kafka topic that has one partition, and by default is
 * flushed to disk after every message.
 */
public class Orders {
    static void produce(Map<String, Object> settings, long pause) {
        var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        try {
            while (true) {
                producer.send(new ProducerRecord<>("paid", new byte[1000])).get();
                Thread.sleep(pause);
            }
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] arguments) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0], "linger.ms", 0, "enable.metrics.push", false);
        String flushEvery = arguments.length > 1 ? arguments[1] : "1";
        long pause = arguments.length > 2 ? Long.parseLong(arguments[2]) : 0;
        try (Admin admin = Admin.create(settings)) {
            admin.createTopics(List.of(new NewTopic("paid", 1, (short) 1).configs(Map.of("flush.messages", flushEvery)))).all().get();
        }
        for (int i = 0; i < 4; i++) new Thread(() -> produce(settings, pause)).start();
        System.out.println("ready");
    }
}
