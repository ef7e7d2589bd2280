import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;

/**
 * {@code Churn SECONDS}: starts threads, unloads classes, overflows stacks and collects, all at once.
 * A thread named {@code N} runs only a class {@code Churn$GenN}, whose methods end in {@code N} too.
 */
public final class Churn {
    private static volatile long sink;

    private Churn() {}

    /** The template: each copy gets its own number in place of the zeroes. */
    public static final class Gen0000000 implements Runnable {
        private long value;

        @Override
        public void run() {
            for (long end = System.nanoTime() + 15_000_000; System.nanoTime() < end; ) {
                value += outer0000000(value);
            }
        }

        private long outer0000000(long seed) {
            for (int i = 0; i < 100; i++) {
                seed = inner0000000(seed);
            }
            return seed;
        }

        private long inner0000000(long seed) {
            return seed * seed + 1;
        }
    }

    private static final class Loader extends ClassLoader {
        Runnable define(String template, String number) throws ReflectiveOperationException {
            byte[] bytes = template.replace("0000000", number).getBytes(StandardCharsets.ISO_8859_1);
            return (Runnable) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    public static void main(String[] args) throws Exception {
        long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000_000L;
        Spawn.forever("overflows", Churn::overflow);
        Spawn.forever("starts", () -> run(new Thread(() -> sink++)));
        String template = template();
        for (int count = 1; System.nanoTime() < end; count++) {
            String number = String.format("%07d", count);
            run(new Thread(new Loader().define(template, number), number));
            if (count % 3 == 0) {
                System.gc();
            }
        }
        System.out.println(ManagementFactory.getClassLoadingMXBean().getUnloadedClassCount());
    }

    private static String template() throws IOException {
        try (InputStream file = Churn.class.getResourceAsStream("Churn$Gen0000000.class")) {
            byte[] bytes = new byte[file.available()];
            new DataInputStream(file).readFully(bytes);
            return new String(bytes, StandardCharsets.ISO_8859_1);
        }
    }

    private static void run(Thread thread) {
        try {
            thread.start();
            thread.join();
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    static void overflow() {
        try {
            sink = recurse(0);
        } catch (StackOverflowError expected) {
            sink++;
        }
    }

    private static long recurse(long depth) {
        return recurse(depth + 1) + sink;
    }
}
