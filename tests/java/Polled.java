/** Spins for a second, while another thread stops it at a safepoint poll again and again. */
public final class Polled {
    private static volatile boolean isDone;
    private static long sink;

    private Polled() {}

    public static void main(String[] args) {
        Thread main = Thread.currentThread();
        Spawn.daemon("stopper", () -> {
            for (long end = System.nanoTime() + 1_000_000_000; System.nanoTime() < end; ) {
                main.getStackTrace();
            }
            isDone = true;
        });
        while (!isDone) {
            sink++;
        }
    }
}
