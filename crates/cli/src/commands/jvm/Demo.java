import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.zip.GZIPOutputStream;

/** A coffee shop's books, with a mistake for the profile to find: a regex compiled for each order. */
public final class Demo {
    private static final String[] DRINKS = {"espresso", "flat white", "cortado", "filter", "mocha"};

    private Demo() {}

    public static void main(String[] args) throws IOException {
        System.out.println("Keeping a coffee shop's books for three seconds...");
        Random random = new Random(1);
        for (long end = System.nanoTime() + 3_000_000_000L; System.nanoTime() < end; ) {
            List<String> orders = takeOrders(random);
            Collections.sort(orders);
            archive(orders, sumSales(orders));
        }
    }

    private static List<String> takeOrders(Random random) {
        List<String> orders = new ArrayList<>();
        for (int i = 0; i < 5000; i++) {
            orders.add(DRINKS[random.nextInt(DRINKS.length)] + " , " + (250 + random.nextInt(300)));
        }
        return orders;
    }

    private static Map<String, Integer> sumSales(List<String> orders) {
        Map<String, Integer> sales = new TreeMap<>();
        for (String order : orders) {
            String[] fields = order.split("\\s*,\\s*");
            sales.merge(fields[0], Integer.parseInt(fields[1]), Integer::sum);
        }
        return sales;
    }

    private static void archive(List<String> orders, Map<String, Integer> sales) throws IOException {
        try (GZIPOutputStream file = new GZIPOutputStream(new ByteArrayOutputStream())) {
            file.write((sales + "\n" + String.join("\n", orders)).getBytes(StandardCharsets.UTF_8));
        }
    }
}
