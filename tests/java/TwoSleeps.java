/** {@code TwoSleeps SECONDS}: alternates between two equally long sleeps, and uses next to no CPU time. */
public final class TwoSleeps {
    private TwoSleeps() {}

    public static void main(String[] args) throws InterruptedException {
        for (long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000_000L; System.nanoTime() < end; ) {
            sleepFirst();
            sleepSecond();
        }
    }

    private static void sleepFirst() throws InterruptedException {
        Thread.sleep(23);
    }

    private static void sleepSecond() throws InterruptedException {
        Thread.sleep(23);
    }
}
