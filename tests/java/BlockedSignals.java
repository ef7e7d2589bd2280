/**
 * {@code BlockedSignals LIBRARY}: a Java thread and a native one each block all asynchronous signals and compute for 2.5 s
 * of CPU time. The Java thread then unblocks them.
 */
public final class BlockedSignals {
    private BlockedSignals() {}

    private static native void computeWithSignalsBlocked(int millis);

    private static native void computeOnNativeThread(int millis);

    @SuppressWarnings("restricted")
    public static void main(String[] args) throws InterruptedException {
        System.load(args[0]);
        Thread thread = new Thread(() -> computeWithSignalsBlocked(2500), "masked-java");
        thread.start();
        computeOnNativeThread(2500);
        thread.join();
    }
}
