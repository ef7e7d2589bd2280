package cupper;

/** The agent's native methods. The JVM finds them in its agents by this class's name. */
final class Agent {
    private static final long MILLIS_BETWEEN_LOOKS = 20;

    // A thread that misses another's write only looks again.
    private static boolean isPresent = answers();
    private static long lastLook;

    private Agent() {}

    static boolean isPresent() {
        return isPresent || hasCome();
    }

    /** An agent that attaches sets a property, so that looking for one throws nothing. */
    private static boolean hasCome() {
        long now = System.currentTimeMillis();
        if (Math.abs(now - lastLook) >= MILLIS_BETWEEN_LOOKS) {
            lastLook = now;
            if (isAnnounced() && answers()) {
                isPresent = true;
            }
        }
        return isPresent;
    }

    private static boolean isAnnounced() {
        try {
            return System.getProperty("cupper.agent") != null;
        } catch (SecurityException denied) {
            return false;
        }
    }

    private static boolean answers() {
        try {
            return execute("version") != null;
        } catch (UnsatisfiedLinkError | IllegalStateException absent) {
            return false;
        }
    }

    /** {@code pairs} has keys and values in UTF-8, each ending in a zero. Null leaves them as they are. */
    static native void setLabels(Thread current, long traceHigh, long traceLow, long span, byte[] pairs);

    static native String execute(String command);
}
