import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.channels.Selector;
import java.util.concurrent.locks.LockSupport;

/**
 * {@code Mix SECONDS THREADS}: that many threads compute in three methods, for shares of 50, 30 and 20%.
 * Three wait in native methods, two of them in the same one, and one is parked.
 */
public final class Mix {
    private static volatile long sink = 1;

    private Mix() {}

    public static void main(String[] args) throws InterruptedException {
        for (int i = 0; i < Integer.parseInt(args[1]); i++) {
            Spawn.forever("busy-" + i, () -> {
                // A fixed length could fall into step with the kernel's tick.
                long turns = 1 + (sink >>> 20) % 200_000;
                sink += half(5 * turns) + most(3 * turns) + rest(2 * turns);
            });
        }
        for (int i = 0; i < 2; i++) {
            Spawn.daemon("accepting-" + i, () -> new ServerSocket(0, 1, InetAddress.getLoopbackAddress()).accept());
        }
        Spawn.daemon("selecting", () -> Selector.open().select());
        Spawn.forever("parked", LockSupport::park);
        Thread.sleep(Long.parseLong(args[0]) * 1000);
    }

    private static long half(long turns) {
        long value = sink;
        for (long i = 0; i < turns; i++) {
            value = value * 6364136223846793005L + (value >>> 29);
        }
        return value;
    }

    private static long most(long turns) {
        long value = sink;
        for (long i = 0; i < turns; i++) {
            value = value * 6364136223846793005L + (value >>> 28);
        }
        return value;
    }

    private static long rest(long turns) {
        long value = sink;
        for (long i = 0; i < turns; i++) {
            value = value * 6364136223846793005L + (value >>> 27);
        }
        return value;
    }
}
