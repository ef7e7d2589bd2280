import java.io.File;

/** {@code Jni LIBRARY}: deletes the library once it is loaded, and then spends time in and under it. */
public final class Jni {
    private static volatile long sink;

    private Jni() {}

    private static native void down();

    private static native void runNativeThread();

    @SuppressWarnings("restricted")
    public static void main(String[] args) {
        System.load(args[0]);
        if (!new File(args[0]).delete()) {
            throw new AssertionError("the library is still there");
        }
        down();
        runNativeThread();
    }

    private static void up() {
        for (long end = System.nanoTime() + 300_000_000; System.nanoTime() < end; ) {
            sink++;
        }
    }
}
