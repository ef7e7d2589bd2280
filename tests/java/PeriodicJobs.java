import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/**
 * {@code PeriodicJobs SECONDS PERIOD:FIRST:SECOND...}: a thread for each schedule, named after it, runs two jobs at each
 * multiple of the period. All three are in microseconds. Prints the CPU time of each job, as {@code THREAD;JOB NANOS}.
 */
public final class PeriodicJobs {
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static volatile long sink;

    private PeriodicJobs() {}

    public static void main(String[] args) throws InterruptedException {
        long start = System.nanoTime() + 100_000_000;
        long end = start + Long.parseLong(args[0]) * 1_000_000_000L;
        List<Thread> threads = new ArrayList<>();
        for (int index = 1; index < args.length; index++) {
            String[] micros = args[index].split(":");
            // The offsets keep the threads' jobs from all starting at once.
            long firstStart = start + index * 1_300_000L;
            threads.add(new Thread(() -> runSchedule(micros, firstStart, end), args[index]));
        }
        threads.forEach(Thread::start);
        for (Thread thread : threads) {
            thread.join();
        }
    }

    private static void runSchedule(String[] micros, long start, long end) {
        long period = Long.parseLong(micros[0]) * 1000;
        long firstLength = Long.parseLong(micros[1]) * 1000;
        long secondLength = Long.parseLong(micros[2]) * 1000;
        long firstCpu = 0;
        long secondCpu = 0;
        for (long due = start; due < end && System.nanoTime() < end; due += period) {
            while (System.nanoTime() < due) {
                LockSupport.parkNanos(due - System.nanoTime());
            }
            // A schedule that fills its period never blocks, and keeps its phase.
            long jobStart = firstLength + secondLength == period ? due : System.nanoTime();
            long before = THREADS.getCurrentThreadCpuTime();
            runFirstJob(jobStart + firstLength);
            long between = THREADS.getCurrentThreadCpuTime();
            runSecondJob(jobStart + firstLength + secondLength);
            firstCpu += between - before;
            secondCpu += THREADS.getCurrentThreadCpuTime() - between;
        }
        String name = Thread.currentThread().getName();
        System.out.println(name + ";runFirstJob " + firstCpu + "\n" + name + ";runSecondJob " + secondCpu);
    }

    private static void runFirstJob(long end) {
        while (System.nanoTime() < end) {
            long value = sink;
            for (int i = 0; i < 1000; i++) {
                value = (value ^ value >>> 7) * 31 + 1;
            }
            sink = value;
        }
    }

    private static void runSecondJob(long end) {
        while (System.nanoTime() < end) {
            long value = sink;
            for (int i = 0; i < 1000; i++) {
                value = (value ^ value >>> 9) * 33 + 1;
            }
            sink = value;
        }
    }
}
