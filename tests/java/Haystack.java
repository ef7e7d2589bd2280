import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

/**
 * Has 2,000 like methods compiled, and then spends nearly all their time in three of them, as 7 : 6 : 5, and some
 * more in {@code interpreted}. It prints a line, and runs until its input ends.
 */
public final class Haystack extends ClassLoader {
    private static final LongUnaryOperator[] STRAWS = new LongUnaryOperator[2000];
    private static volatile long sink;

    /** The template of all. */
    public static final class Straw0000 implements LongUnaryOperator {
        public Straw0000() {}

        @Override
        public long applyAsLong(long turns) {
            long value = turns;
            for (long i = 0; i < turns; i++) {
                value = value * 6364136223846793005L + (value >>> 29);
            }
            return value;
        }
    }

    private Haystack() {}

    public static void main(String[] args) throws IOException, ReflectiveOperationException {
        String template;
        try (InputStream file = Haystack.class.getResourceAsStream("Haystack$Straw0000.class")) {
            byte[] bytes = new byte[file.available()];
            new DataInputStream(file).readFully(bytes);
            template = new String(bytes, StandardCharsets.ISO_8859_1);
        }
        Haystack loader = new Haystack();
        for (int i = 0; i < STRAWS.length; i++) {
            byte[] bytes = template.replace("Straw0000", String.format("Straw%04d", i + 1)).getBytes(StandardCharsets.ISO_8859_1);
            STRAWS[i] = (LongUnaryOperator) loader.defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
        for (int round = 0; round < 400; round++) {
            all(round % 4);
        }
        Spawn.forever("worker", Haystack::work);
        System.out.println("running");
        while (System.in.read() >= 0) {
            sink++;
        }
    }

    private static void work() {
        // A fixed length could fall into step with the kernel's tick.
        long turns = 250_000 + (sink >>> 20) % 500_000;
        sink += call(6, 7 * turns) + call(999, 6 * turns) + call(1899, 5 * turns) + interpreted(100_000);
        // These cost up to four times their arithmetic, where other work has taken the caches.
        all(70);
    }

    private static void all(int turns) {
        for (int i = 0; i < STRAWS.length; i++) {
            call(i, turns);
        }
    }

    private static long call(int index, long turns) {
        return STRAWS[index].applyAsLong(turns);
    }

    private static long interpreted(int turns) {
        long value = 0;
        for (int i = 0; i < turns; i++) {
            value = value * 31 + i;
        }
        return value;
    }
}
