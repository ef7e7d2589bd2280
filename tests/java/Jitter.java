import java.io.IOException;
import java.util.Random;

/** Spins under a different stack each time, until its input ends, so that recordings grow quickly. */
public final class Jitter {
    private static final Random RANDOM = new Random(1);
    private static volatile long sink;

    private Jitter() {}

    public static void main(String[] args) throws IOException {
        Spawn.forever("wanderer", () -> wander(30));
        System.out.println("running");
        while (System.in.read() >= 0) {
            sink++;
        }
    }

    private static void wander(int depth) {
        if (depth == 0) {
            for (int i = 0; i < 10_000; i++) {
                sink++;
            }
        } else if (RANDOM.nextBoolean()) {
            wander(depth - 1);
        } else {
            wander(depth - 1);
            sink++;
        }
    }
}
