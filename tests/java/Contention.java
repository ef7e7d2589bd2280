import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * {@code Contention platform|virtual THREADS SECONDS MICROS}: that many threads take turns at a monitor, and as
 * many at a lock, each holding it that long. It prints the nanoseconds that they have waited for each.
 */
public final class Contention {
    private static final class Monitor {}

    private static final Monitor MONITOR = new Monitor();
    private static final ReentrantLock LOCK = new ReentrantLock();
    private static final LongAdder FOR_MONITOR = new LongAdder();
    private static final LongAdder FOR_LOCK = new LongAdder();
    private static long nanosHeld;

    private Contention() {}

    public static void main(String[] args) throws InterruptedException {
        nanosHeld = Long.parseLong(args[3]) * 1000;
        long end = System.nanoTime() + Long.parseLong(args[2]) * 1_000_000_000;
        int count = 2 * Integer.parseInt(args[1]);
        CountDownLatch done = new CountDownLatch(count);
        for (int i = 0; i < count; i++) {
            boolean isMonitor = i % 2 == 0;
            Spawn.Work work = () -> {
                while (System.nanoTime() < end) {
                    if (isMonitor) {
                        enter();
                    } else {
                        lock();
                    }
                }
                done.countDown();
            };
            String name = (isMonitor ? "monitor-" : "lock-") + i;
            if (args[0].equals("virtual")) {
                Spawn.virtual(name, work);
            } else {
                Spawn.daemon(name, work);
            }
        }
        done.await();
        System.out.println("monitor " + FOR_MONITOR);
        System.out.println("lock " + FOR_LOCK);
    }

    private static void enter() {
        long start = System.nanoTime();
        synchronized (MONITOR) {
            FOR_MONITOR.add(System.nanoTime() - start);
            hold();
        }
        hold();
    }

    private static void lock() {
        long start = System.nanoTime();
        LOCK.lock();
        try {
            FOR_LOCK.add(System.nanoTime() - start);
            hold();
        } finally {
            LOCK.unlock();
        }
        hold();
    }

    private static void hold() {
        LockSupport.parkNanos(nanosHeld);
    }
}
