import java.lang.management.ManagementFactory;
import java.util.function.LongSupplier;

/**
 * {@code ValueCalls platform|virtual CPU_SECONDS}: passes, returns, compares and allocates value objects.
 *
 * <p>A {@code Wide} has more fields than there are argument registers. Its methods are called through an
 * interface, so their compiled code must extend its frame to unpack the receiver.
 */
public final class ValueCalls {
    interface Step {
        long descend(int depth);
    }

    value record Wide(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j) implements Step {
        static Wide create(long n) {
            return new Wide(n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8, n + 9);
        }

        @Override
        public long descend(int depth) {
            return (depth == 0 ? leaf(this) : STEPS[depth % STEPS.length].descend(depth - 1)) + a + j;
        }
    }

    value record Narrow(long a) implements Step {
        @Override
        public long descend(int depth) {
            return STEPS[depth % STEPS.length].descend(depth - 1) + a;
        }
    }

    record Identity(long a) implements Step {
        @Override
        public long descend(int depth) {
            return STEPS[depth % STEPS.length].descend(depth - 1) + a;
        }
    }

    value record Pair(long a, long b) {}

    private static final Step[] STEPS = {Wide.create(1), Wide.create(2), new Narrow(3), new Identity(4)};
    private static final Object[] OBJECTS = {Wide.create(1), Wide.create(1), new Pair(1, 2), new Pair(1, 2), "text"};
    private static volatile Object sink;
    private static int counter;

    private ValueCalls() {}

    public static void main(String[] args) throws InterruptedException {
        var system = (com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        Thread.Builder builder = args[0].equals("virtual") ? Thread.ofVirtual() : Thread.ofPlatform();
        builder.name("worker").start(() -> runUntil(system::getProcessCpuTime, Double.parseDouble(args[1]) * 1e9)).join();
    }

    private static void runUntil(LongSupplier clock, double deadline) {
        while (clock.getAsLong() < deadline) {
            for (int i = 0; i < 10_000; i++) {
                sink = STEPS[i % STEPS.length].descend(8);
            }
        }
    }

    private static long leaf(Wide wide) {
        int index = ++counter & 0xffff;
        if (index % 64 == 0 && Thread.currentThread().isVirtual()) {
            // The callers stay in a heap chunk until they are returned to.
            Thread.yield();
            for (int i = 0; i < 1000; i++) {
                sink = wide;
            }
        }
        sink = createPair(wide.c() + index);
        return OBJECTS[index % OBJECTS.length] == OBJECTS[(index + 1) % OBJECTS.length] ? 1 : 0;
    }

    private static Pair createPair(long a) {
        return new Pair(a, a + 1);
    }
}
