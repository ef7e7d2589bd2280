import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;

/** {@code LightPool SECONDS}: 50 lightly used pool threads beside one batch thread. Prints the CPU time of both. */
public final class LightPool {
    private static volatile long sink;

    private LightPool() {}

    public static void main(String[] args) throws InterruptedException {
        long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000_000L;
        AtomicLong poolCpu = new AtomicLong();
        AtomicLong batchCpu = new AtomicLong();
        List<Thread> threads = new ArrayList<>();
        for (int index = 0; index < 50; index++) {
            threads.add(new Thread(() -> repeatJob(500_000, 100, end, poolCpu), "pool-" + index));
        }
        threads.add(new Thread(() -> repeatJob(4_000_000, 60, end, batchCpu), "batch"));
        for (Thread thread : threads) {
            thread.start();
            Thread.sleep(2);
        }
        for (Thread thread : threads) {
            thread.join();
        }
        System.out.println("pool " + poolCpu + "\nbatch " + batchCpu);
    }

    private static void repeatJob(long jobNanos, int pauseMillis, long end, AtomicLong cpuTotal) {
        try {
            while (System.nanoTime() < end) {
                for (long jobEnd = System.nanoTime() + jobNanos; System.nanoTime() < jobEnd; ) {
                    sink++;
                }
                Thread.sleep(pauseMillis);
            }
        } catch (InterruptedException exception) {
            throw new IllegalStateException(exception);
        }
        cpuTotal.addAndGet(ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime());
    }
}
