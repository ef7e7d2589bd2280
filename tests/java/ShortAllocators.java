/** {@code ShortAllocators COUNT}: runs that many threads in turn, each of which allocates 200 KiB. It prints the sum. */
public final class ShortAllocators {
    private static final int ARRAY_COUNT = 200;
    private static final int ARRAY_BYTES = 1024;
    private static final int HEADER_BYTES = 16;

    private static volatile Object sink;

    private ShortAllocators() {}

    public static void main(String[] args) throws InterruptedException {
        long threadCount = Long.parseLong(args[0]);
        for (int i = 0; i < threadCount; i++) {
            Thread thread = new Thread(ShortAllocators::allocate);
            thread.start();
            thread.join();
        }
        System.out.println("allocated " + threadCount * ARRAY_COUNT * ARRAY_BYTES);
    }

    private static void allocate() {
        for (int i = 0; i < ARRAY_COUNT; i++) {
            sink = new byte[ARRAY_BYTES - HEADER_BYTES];
        }
    }
}
