/** {@code Polls SECONDS}: goes back and forth between a long loop with no safepoint poll and one with many. */
public final class Polls {
    private static volatile long sink;

    private Polls() {}

    public static void main(String[] args) {
        for (int i = 0; i < 20_000; i++) {
            sink += withoutPolls(100);
        }
        for (long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000_000; System.nanoTime() < end; ) {
            long start = System.nanoTime();
            sink += withoutPolls(30_000_000);
            withPolls(System.nanoTime() + 2 * (System.nanoTime() - start));
        }
    }

    private static long withoutPolls(int turns) {
        long value = turns;
        for (int i = 0; i < turns; i++) {
            value = value * 6364136223846793005L + (value >>> 29);
        }
        return value;
    }

    private static void withPolls(long end) {
        while (System.nanoTime() < end) {
            for (int i = 0; i < 1000; i++) {
                sink++;
            }
        }
    }
}
