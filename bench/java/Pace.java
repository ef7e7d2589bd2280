import java.util.concurrent.atomic.LongAdder;

/** Times work that other threads count. */
final class Pace {
    private Pace() {}

    /** Prints the nanoseconds of a step, leaving out the first third of the time. */
    static void print(String seconds, LongAdder steps) throws InterruptedException {
        long third = Math.round(Double.parseDouble(seconds) * 1000 / 3);
        Thread.sleep(third);
        long start = System.nanoTime();
        long before = steps.sum();
        Thread.sleep(2 * third);
        System.out.println("step " + (double) (System.nanoTime() - start) / (steps.sum() - before));
    }
}
