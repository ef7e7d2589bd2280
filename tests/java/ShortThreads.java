/** {@code ShortThreads SECONDS}: runs one thread after another, each for 3 ms. Prints the time of all their jobs. */
public final class ShortThreads {
    private static final long JOB_NANOS = 3_000_000;
    private static volatile long sink;

    private ShortThreads() {}

    public static void main(String[] args) throws InterruptedException {
        long jobCount = 0;
        for (long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000_000L; System.nanoTime() < end; jobCount++) {
            Thread thread = new Thread(ShortThreads::runJob);
            thread.start();
            thread.join();
        }
        System.out.println("jobs " + jobCount * JOB_NANOS);
    }

    private static void runJob() {
        for (long end = System.nanoTime() + JOB_NANOS; System.nanoTime() < end; ) {
            for (int i = 0; i < 1000; i++) {
                sink++;
            }
        }
    }
}
