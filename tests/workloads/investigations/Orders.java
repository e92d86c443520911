import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Four producers for a Kafka topic that has one partition, and is flushed to disk after every message. */
public class Orders {
    static void produce(Map<String, Object> settings) {
        var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        try {
            while (true) producer.send(new ProducerRecord<>("paid", new byte[1000])).get();
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] arguments) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0], "linger.ms", 0, "enable.metrics.push", false);
        try (Admin admin = Admin.create(settings)) {
            admin.createTopics(List.of(new NewTopic("paid", 1, (short) 1).configs(Map.of("flush.messages", "1")))).all().get();
        }
        for (int i = 0; i < 4; i++) new Thread(() -> produce(settings)).start();
        System.out.println("ready");
    }
}
