import java.util.ArrayList;
import java.util.List;

/**
 * {@code Allocator SECONDS}: allocates equal bytes as arrays of 256 KB and of 1 KB, and leaks 128 MB on the way.
 * It collects at the end, and prints the bytes of each kind.
 */
public final class Allocator {
    /** With its header, a little less than each size. */
    private static final int HEADER = 16;

    private static final List<long[]> LEAKED = new ArrayList<>();
    private static volatile Object sink;

    private Allocator() {}

    public static void main(String[] args) {
        long bytes = 0;
        for (long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000_000; System.nanoTime() < end; ) {
            large();
            small();
            bytes += 256 << 10;
            if (LEAKED.size() < 1 << 15) {
                leak();
            }
        }
        System.gc();
        System.out.println("allocated " + bytes);
        System.out.println("leaked " + LEAKED.size() * 4096L);
    }

    private static void large() {
        sink = new byte[(256 << 10) - HEADER];
    }

    private static void small() {
        for (int i = 0; i < 256; i++) {
            sink = new byte[1024 - HEADER];
        }
    }

    private static void leak() {
        for (int i = 0; i < 16; i++) {
            LEAKED.add(new long[(4096 - HEADER) / 8]);
        }
    }
}
