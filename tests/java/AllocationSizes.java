import java.util.concurrent.ThreadLocalRandom;

/**
 * {@code AllocationSizes BYTES DEPTH LARGE_SIZE [SMALL_SIZE]}: under {@code DEPTH} frames, allocates {@code BYTES}
 * in arrays of the large size, and about as much in arrays of the small size between them. It prints both sums.
 */
public final class AllocationSizes {
    private static final int HEADER_BYTES = 16;

    private static long largeBytes;
    private static long smallBytes;
    private static volatile Object sink;

    private AllocationSizes() {}

    public static void main(String[] args) {
        int smallSize = args.length > 3 ? Integer.parseInt(args[3]) : 0;
        descend(Integer.parseInt(args[1]), Long.parseLong(args[0]), Integer.parseInt(args[2]), smallSize);
        System.out.println("allocateLarge " + largeBytes);
        System.out.println("allocateSmall " + smallBytes);
    }

    private static void descend(int depth, long bytes, int largeSize, int smallSize) {
        if (depth > 0) {
            descend(depth - 1, bytes, largeSize, smallSize);
            return;
        }
        while (largeBytes < bytes) {
            allocateLarge(largeSize);
            if (smallSize > 0) {
                allocateSmall(smallSize, ThreadLocalRandom.current().nextInt(2 * largeSize / smallSize));
            }
        }
    }

    private static void allocateLarge(int size) {
        sink = new byte[size - HEADER_BYTES];
        largeBytes += size;
    }

    private static void allocateSmall(int size, int count) {
        for (int i = 0; i < count; i++) {
            sink = new byte[size - HEADER_BYTES];
        }
        smallBytes += (long) size * count;
    }
}
