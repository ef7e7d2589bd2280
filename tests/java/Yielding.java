import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/**
 * {@code Yielding SECONDS MICROS [collect]}: virtual threads go 40 frames down one of two paths, which their
 * names tell, and there work for that long and yield in turn. Each prints its name and id.
 */
public final class Yielding {
    private static volatile long sink;
    private static volatile Object garbage;
    private static long nanosOfWork;

    private Yielding() {}

    public static void main(String[] args) throws InterruptedException {
        nanosOfWork = Long.parseLong(args[1]) * 1000;
        long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000_000;
        CountDownLatch done = new CountDownLatch(16);
        for (int i = 0; i < 16; i++) {
            boolean isLeft = i % 2 == 0;
            String name = (isLeft ? "left-" : "right-\u03bb-") + i;
            Thread thread = Spawn.virtual(name, () -> {
                while (System.nanoTime() < end) {
                    sink += isLeft ? left(40) : right(40);
                }
                done.countDown();
            });
            System.out.println(name.replace('\u03bb', '?') + " " + idOf(thread));
        }
        if (args.length > 2) {
            Spawn.forever("collector", () -> {
                System.gc();
                LockSupport.parkNanos(1_000_000);
            });
        }
        done.await();
    }

    private static long idOf(Thread thread) {
        return Long.parseLong(thread.toString().replaceAll("^[^#]*#(\\d+).*", "$1"));
    }

    private static long left(int depth) {
        return depth == 1 ? bottom() : left(depth - 1) + pause(depth);
    }

    private static long right(int depth) {
        return depth == 1 ? bottom() : right(depth - 1) + pause(depth);
    }

    /** Yields on the way up too, which leaves frames in several chunks. */
    private static long pause(int depth) {
        if (depth % 16 == 0) {
            Thread.yield();
        }
        return depth;
    }

    private static long bottom() {
        for (int turn = 0; turn < 20; turn++) {
            Thread.yield();
            for (long end = System.nanoTime() + nanosOfWork; System.nanoTime() < end; ) {
                garbage = new long[8];
            }
        }
        return 1;
    }
}
