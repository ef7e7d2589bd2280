package shop;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Comparator;
import java.util.List;
import java.util.Random;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.IntStream;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/**
 * Prints its port, and serves JSON until its input ends. It then prints the nanoseconds of CPU time that
 * {@code findCheapest} has used.
 */
@SpringBootApplication
@RestController
public class Shop {
    public record Product(int id, String name, double price) {}

    private static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    private static final LongAdder SEARCH_NANOS = new LongAdder();

    public static void main(String[] args) throws Exception {
        try (ConfigurableApplicationContext context = SpringApplication.run(Shop.class, args)) {
            System.out.println(context.getEnvironment().getProperty("local.server.port"));
            System.in.readAllBytes();
        }
        System.out.println("findCheapest " + SEARCH_NANOS);
    }

    @GetMapping("/products/{seed}")
    public List<Product> listProducts(@PathVariable("seed") long seed) {
        long start = CLOCK.getCurrentThreadCpuTime();
        List<Product> products = findCheapest(new Random(seed));
        SEARCH_NANOS.add(CLOCK.getCurrentThreadCpuTime() - start);
        return products;
    }

    private static List<Product> findCheapest(Random random) {
        return IntStream.range(0, 50 + random.nextInt(8000))
                .mapToObj(id -> new Product(id, "product-" + id, random.nextDouble()))
                .sorted(Comparator.comparingDouble(Product::price))
                .limit(50)
                .toList();
    }
}
