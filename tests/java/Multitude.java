import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/**
 * {@code Multitude THREADS}: three quarters of that many virtual threads park and the rest sleep, and one
 * more sleeps while it is pinned. Then it runs until its input ends.
 */
public final class Multitude {
    private Multitude() {}

    public static void main(String[] args) throws Exception {
        int count = Integer.parseInt(args[0]);
        CountDownLatch started = new CountDownLatch(count);
        for (int i = 0; i < count; i++) {
            boolean parks = i % 4 != 0;
            Spawn.virtual("many-" + i, () -> {
                started.countDown();
                if (parks) {
                    parking();
                }
                sleeping();
            });
        }
        started.await();
        Spawn.virtual("stuck", Pinning::touch);
        System.out.println("running");
        while (System.in.read() >= 0) {
            Thread.yield();
        }
    }

    private static void parking() {
        while (true) {
            LockSupport.park();
        }
    }

    private static void sleeping() {
        try {
            Thread.sleep(3_600_000);
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    /** A class initialiser has the VM's frames below it, which pin a thread on every JDK. */
    private static final class Pinning {
        static {
            sleeping();
        }

        static void touch() {}
    }
}
