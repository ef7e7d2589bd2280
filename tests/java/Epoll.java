/**
 * {@code Epoll LIBRARY long|short|burn}: waits in a native {@code epoll_wait}, and prints how often that was
 * interrupted. Short waits alternate with 200 microseconds of Java code. {@code burn} computes in native code instead.
 */
public final class Epoll {
    private static volatile long sink;

    private Epoll() {}

    private static native boolean isInterrupted(int millis);

    private static native void burn(int millis);

    @SuppressWarnings("restricted")
    public static void main(String[] args) {
        System.load(args[0]);
        int interrupted = 0;
        for (long end = System.nanoTime() + (args[1].equals("short") ? 6 : 2) * 1_000_000_000L; System.nanoTime() < end; ) {
            if (args[1].equals("burn")) {
                burn(100);
                continue;
            }
            compute();
            interrupted += isInterrupted(args[1].equals("long") ? 500 : 1) ? 1 : 0;
        }
        System.out.println(interrupted);
    }

    private static void compute() {
        for (long end = System.nanoTime() + 200_000; System.nanoTime() < end; ) {
            sink++;
        }
    }
}
