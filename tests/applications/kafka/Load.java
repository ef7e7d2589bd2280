import java.util.Map;
import java.util.Random;
import java.util.concurrent.atomic.LongAdder;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** {@code Load ADDRESS}: produces records until its input ends, and prints how many were acknowledged. */
public final class Load {
    private static volatile boolean isStopped;

    private Load() {}

    public static void main(String[] args) throws Exception {
        Map<String, Object> config = Map.of(
                "bootstrap.servers", args[0],
                "compression.type", "lz4",
                "batch.size", 2048,
                "linger.ms", 0,
                "buffer.memory", 1 << 18);
        LongAdder acknowledgedCount = new LongAdder();
        try (KafkaProducer<String, String> producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>("orders", "first")).get();
            System.out.println("running");
            Thread sender = new Thread(() -> {
                Random random = new Random(1);
                while (!isStopped) {
                    String value = ("order " + random.nextLong()).repeat(10);
                    producer.send(new ProducerRecord<>("orders", value), (metadata, error) -> acknowledgedCount.add(error == null ? 1 : 0));
                }
            });
            sender.start();
            System.in.readAllBytes();
            isStopped = true;
            sender.join();
        }
        System.out.println("acknowledged " + acknowledgedCount);
    }
}
