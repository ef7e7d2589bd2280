/** {@code NativeCall LIBRARY}: loads the library and calls its {@code Java_NativeCall_run}. */
public final class NativeCall {
    private static volatile long sink;

    private NativeCall() {}

    private static native void run();

    @SuppressWarnings("restricted")
    public static void main(String[] args) {
        System.load(args[0]);
        run();
    }

    /** For libraries that call back into Java. */
    private static void spinInJava() {
        for (int i = 0; i < 40_000_000; i++) {
            sink++;
        }
    }
}
