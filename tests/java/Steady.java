import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.concurrent.Exchanger;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;

/**
 * Runs until its input ends, on one CPU's worth of two threads that take turns. The thread
 * {@code first} spends 50% in {@code half} and 30% in {@code most}; {@code second}, 20% in {@code rest}.
 */
public final class Steady {
    private static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    private static final Exchanger<Object> TURN = new Exchanger<>();
    private static volatile long sink;

    private Steady() {}

    public static void main(String[] args) throws IOException, InterruptedException {
        Spawn.forever("first", () -> {
            // Keeps the cycle from falling into step with the kernel's tick.
            LockSupport.parkNanos(ThreadLocalRandom.current().nextLong(4_000_000));
            half();
            most();
            pass();
            pass();
        });
        Spawn.forever("second", () -> {
            pass();
            rest();
            pass();
        });
        Thread.sleep(400);
        System.out.println("running");
        while (System.in.read() >= 0) {
            sink++;
        }
    }

    private static void half() {
        burn(23_500_000);
    }

    private static void most() {
        burn(14_100_000);
    }

    private static void rest() {
        burn(9_400_000);
    }

    private static void burn(long nanos) {
        for (long end = CLOCK.getCurrentThreadCpuTime() + nanos; CLOCK.getCurrentThreadCpuTime() < end; ) {
            long value = sink;
            for (int i = 0; i < 50_000; i++) {
                value = value * value + 1;
            }
            sink = value;
        }
    }

    private static void pass() {
        try {
            TURN.exchange(null);
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }
}
