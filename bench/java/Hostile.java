import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.ReentrantLock;

/** {@code Hostile SECONDS LOOP}: does nothing but what one event is about, and prints the nanoseconds of a step. */
public final class Hostile {
    private static final int STEPS = 1000;
    private static final Object MONITOR = new Object();
    private static final ReentrantLock LOCK = new ReentrantLock(true);
    private static final SynchronousQueue<Object> HAND = new SynchronousQueue<>();
    private static final LongAdder DONE = new LongAdder();
    private static volatile Object sink;
    private static volatile long number;

    private Hostile() {}

    private static native void malloc(int times);

    private static native void mutex(int times);

    private static native void fault(int times);

    @SuppressWarnings("restricted")
    public static void main(String[] args) throws InterruptedException {
        System.load(new java.io.File("hostile.so").getAbsolutePath());
        switch (args[1]) {
            case "compute": start(1, each(() -> number++)); break;
            case "allocate": start(1, each(() -> sink = new byte[64])); break;
            case "monitor": startSlow(8, Hostile::enter); break;
            case "lock": startSlow(4, Hostile::lock); break;
            case "malloc": start(1, () -> malloc(STEPS)); break;
            case "mutex": start(4, () -> mutex(STEPS)); break;
            case "fault": start(1, () -> fault(STEPS)); break;
            case "switch": start(1, each(() -> HAND.put(HAND))); start(1, each(HAND::take)); break;
            case "yield": startVirtual(); break;
            default: throw new IllegalArgumentException(args[1]);
        }
        Pace.print(args[0], DONE);
    }

    private static Spawn.Work each(Spawn.Work step) {
        return () -> {
            for (int i = 0; i < STEPS; i++) {
                step.run();
            }
        };
    }

    private static Spawn.Work counted(Spawn.Work steps) {
        return () -> {
            while (true) {
                steps.run();
                DONE.add(STEPS);
            }
        };
    }

    private static void start(int threads, Spawn.Work steps) {
        for (int i = 0; i < threads; i++) {
            Spawn.daemon("hostile", counted(steps));
        }
    }

    /** Counts each step, since a thousand of them are a good part of a run. */
    private static void startSlow(int threads, Spawn.Work step) {
        for (int i = 0; i < threads; i++) {
            Spawn.forever("hostile", () -> {
                step.run();
                DONE.increment();
            });
        }
    }

    private static void startVirtual() {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "1");
        for (int i = 0; i < 16; i++) {
            Spawn.virtual("hostile", counted(each(Thread::yield)));
        }
    }

    /** Holds it for longer than the VM spins. */
    private static void enter() {
        synchronized (MONITOR) {
            for (long end = System.nanoTime() + 5000; System.nanoTime() < end; ) {
                number++;
            }
        }
        Thread.yield();
    }

    private static void lock() {
        LOCK.lock();
        number++;
        LOCK.unlock();
    }
}
