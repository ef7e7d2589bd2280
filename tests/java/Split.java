import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongUnaryOperator;
import java.util.zip.Deflater;

/**
 * Burns CPU in several ways, and prints each one's method and the nanoseconds that it used.
 * {@code Split THREAD_COUNT} runs only that many short-lived threads, two at a time.
 */
public final class Split {
    private static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    private static final Map<String, Long> USED = new ConcurrentHashMap<>();
    private static final long MILLIS = 1_000_000;
    private static final LongUnaryOperator[] OPERATORS = {x -> x + 1, x -> x * 3, x -> x ^ 5, x -> x - 7, x -> ~x};
    private static final byte[] DATA = new byte[1 << 20];
    private static final byte[] COPY = new byte[2 << 20];
    private static volatile long sink;

    private Split() {}

    public static void main(String[] args) throws InterruptedException {
        if (args.length > 0) {
            int threadCount = Integer.parseInt(args[0]);
            Thread starter = Spawn.daemon("starter", () -> runShortLivedThreads(threadCount / 2));
            runShortLivedThreads(threadCount / 2);
            starter.join();
        } else {
            runAllPhases();
        }
        new TreeMap<>(USED).forEach((name, nanos) -> System.out.println("Split." + name + " " + nanos));
    }

    private static void runAllPhases() throws InterruptedException {
        Random random = new Random(1);
        for (int i = 0; i < DATA.length; i++) {
            DATA[i] = (byte) random.nextInt(16);
        }
        for (int round = 0; round < 3; round++) {
            measure("inlined", 50, () -> {
                for (int i = 0; i < 10_000; i++) {
                    inlined(i % 20);
                }
            });
            measure("inlined", 600, Split::longLoops);
            measure("megamorphic", 300, Split::megamorphic);
            measure("arrayCopies", 200, Split::arrayCopies);
            measure("exceptions", 250, Split::exceptions);
            measure("longNativeCall", 350, Split::longNativeCall);
            runShortLivedThreads(150);
        }
    }

    private static void runShortLivedThreads(int threadCount) throws InterruptedException {
        for (int i = 0; i < threadCount; i++) {
            Thread thread = new Thread(() -> measure("shortLived", 2, Split::shortLived));
            thread.start();
            thread.join();
        }
    }

    private static void measure(String name, long millis, Runnable work) {
        long start = CLOCK.getCurrentThreadCpuTime();
        long used;
        do {
            work.run();
            used = CLOCK.getCurrentThreadCpuTime() - start;
        } while (used < millis * MILLIS);
        USED.merge(name, used, Long::sum);
    }

    private static void longLoops() {
        inlined(40_000_000);
    }

    /** Once the short calls have got it compiled, the long ones run two inlined loops, at 1 to 3. */
    private static void inlined(int steps) {
        sink = threeQuarters(oneQuarter(sink, steps), 3 * steps);
    }

    private static long oneQuarter(long value, int steps) {
        for (int i = 0; i < steps; i++) {
            value = value * value + 1;
        }
        return value;
    }

    private static long threeQuarters(long value, int steps) {
        for (int i = 0; i < steps; i++) {
            value = value * value + 1;
        }
        return value;
    }

    private static void megamorphic() {
        long value = sink;
        for (int i = 0; i < 100_000; i++) {
            value = OPERATORS[i % OPERATORS.length].applyAsLong(value);
        }
        sink = value;
    }

    private static void arrayCopies() {
        for (int i = 0; i < 200; i++) {
            System.arraycopy(DATA, i, COPY, 0, 1 << i % 20);
        }
    }

    private static void exceptions() {
        for (int i = 0; i < 200; i++) {
            try {
                sink = throwFrom(i % 16);
            } catch (IllegalStateException expected) {
                sink++;
            }
        }
    }

    private static int throwFrom(int depth) {
        if (depth == 0) {
            throw new IllegalStateException();
        }
        return throwFrom(depth - 1) + 1;
    }

    private static void longNativeCall() {
        Deflater deflater = new Deflater(Deflater.BEST_COMPRESSION);
        deflater.setInput(DATA);
        deflater.finish();
        sink = deflater.deflate(COPY);
        deflater.end();
    }

    private static void shortLived() {
        long value = sink;
        for (int i = 0; i < 100_000; i++) {
            value = value * value + 1;
        }
        sink = value;
    }
}
