import java.util.concurrent.CyclicBarrier;

/** When its input ends, overflows the stacks of so many threads that they take all those which libc has kept. */
public final class Overflows {
    private static final int THREADS = 32;

    private Overflows() {}

    public static void main(String[] args) throws Exception {
        System.out.println("running");
        System.in.read();
        CyclicBarrier barrier = new CyclicBarrier(THREADS + 1);
        for (int i = 0; i < THREADS; i++) {
            Spawn.daemon("overflow", () -> {
                Churn.overflow();
                barrier.await();
            });
        }
        barrier.await();
    }
}
