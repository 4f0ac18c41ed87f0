import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Sends each key with Kafka's own producer. Arguments: brokers, topic, then keys as UTF-8 in hex. */
public class KeyPartitions {
    public static void main(String[] arguments) {
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0]);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (int i = 2; i < arguments.length; i++) {
                String key = new String(HexFormat.of().parseHex(arguments[i]), StandardCharsets.UTF_8);
                producer.send(new ProducerRecord<>(arguments[1], key, "java"));
            }
        }
    }
}
