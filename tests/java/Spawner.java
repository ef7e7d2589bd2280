import java.io.IOException;

/** Starts one busy, short-lived thread after another, until its input ends. */
public final class Spawner {
    private static volatile long sink;

    private Spawner() {}

    public static void main(String[] args) throws IOException {
        Spawn.daemon("spawner", Spawner::spawn);
        System.out.println("running");
        while (System.in.read() >= 0) {
            sink++;
        }
    }

    private static void spawn() {
        while (true) {
            Thread thread = new Thread(Spawner::work);
            thread.start();
            try {
                thread.join();
            } catch (InterruptedException e) {
                return;
            }
        }
    }

    private static void work() {
        for (long end = System.nanoTime() + 2_000_000; System.nanoTime() < end; ) {
            sink++;
        }
    }
}
