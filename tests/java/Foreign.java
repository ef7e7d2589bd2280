import java.util.function.IntToLongFunction;

/** What {@code native/chaos.c} does for {@link Chaos}. */
public final class Foreign {
    private Foreign() {}

    public static native long callBack(IntToLongFunction next, int depth);

    static native void allocate();

    static native void runOnOwnStack();

    /** Loads the library, works in it, and unloads it. */
    static native void plugIn(String library);

    /** Forks a child that allocates and exits, and waits for it. */
    static native void fork();

    /** Runs the task on a thread that the VM did not start. */
    static native void runOnNativeThread(Runnable task);

    /** Waits that long in one piece, beginning again whenever it is interrupted. */
    static native void waitUndisturbed(int millis);

    /** Starts a timer whose signal has a handler of its own. */
    static native void startSignals();

    /** Blocks on this thread all signals that the VM can do without. */
    static native void blockSignals();

    static native void redefine(Class<?> known, byte[] bytes);

    static native void exit();

    static native void crash();
}
