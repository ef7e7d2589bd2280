package cupper;

import java.nio.file.Path;

/**
 * Labels samples, and controls recordings. While the JVM has no agent, all of it does nothing.
 *
 * <pre>{@code
 * try (Scope scope = Cupper.label("route", "/checkout")) {
 *     handle(request);
 * }
 * }</pre>
 */
public final class Cupper {
    /** Of a piece of an id. */
    private static final int DIGITS = 8;
    private static final String ZEROS = "00000000000000000000000000000000";
    /** The value of each hexadecimal digit, and -1 for other characters. */
    private static final byte[] VALUES = new byte[256];

    static {
        for (int character = 0; character < VALUES.length; character++) {
            VALUES[character] = (byte) Character.digit(character, 16);
        }
    }

    private Cupper() {}

    /** Whether the JVM has the agent. One that attaches is noticed within 20 ms. */
    public static boolean isPresent() {
        return Agent.isPresent();
    }

    /**
     * Labels this thread's samples until the scope is closed. A thread's keys and values together can
     * take 480 bytes of UTF-8, with one more for each; a label that does not fit is left out.
     */
    public static Scope label(String key, String value) {
        return isPresent() ? Scope.withLabel(key, value) : Scope.NONE;
    }

    /** Gives this thread's samples a trace id and a span id until the scope is closed. Zero is no id. */
    public static Scope span(long traceHigh, long traceLow, long span) {
        return isPresent() ? Scope.withSpan(traceHigh, traceLow, span) : Scope.NONE;
    }

    /** Likewise with up to 32 and 16 hexadecimal digits. Any other text is no id. */
    public static Scope span(String traceId, String spanId) {
        if (!isPresent()) {
            return Scope.NONE;
        }
        String trace = padded(traceId, 4 * DIGITS);
        String span = padded(spanId, 2 * DIGITS);
        long first = piece(trace, 0);
        long second = piece(trace, 1);
        long third = piece(trace, 2);
        long fourth = piece(trace, 3);
        long upper = piece(span, 0);
        long lower = piece(span, 1);
        boolean isTrace = (first | second | third | fourth) >= 0;
        boolean isSpan = (upper | lower) >= 0;
        return Scope.withSpan(isTrace ? first << 32 | second : 0, isTrace ? third << 32 | fourth : 0, isSpan ? upper << 32 | lower : 0);
    }

    /**
     * Starts a recording with the words of an agent string, such as {@code "cpu,alloc,keep=10m"}.
     *
     * @throws IllegalStateException with the cause, if the agent refuses; so do the methods below
     */
    public static void start(String words) {
        execute("start," + words);
    }

    /** Writes the running recording, or else the last one. The file's ending picks the format. */
    public static void dump(Path file) {
        execute("dump,file=" + file.toAbsolutePath().toString().replace("%", "%25%25").replace(",", "%2C"));
    }

    /** Ends the recording, which can still be dumped until the next one starts. */
    public static void stop() {
        execute("stop");
    }

    /** Carries out any agent string, and returns the reply, which is empty if there is no agent. */
    public static String execute(String command) {
        return isPresent() ? Agent.execute(command) : "";
    }

    /** With zeros in front up to {@code length}, or with nothing but those if it is no id. */
    private static String padded(String id, int length) {
        if (id == null || id.length() > length) {
            return ZEROS;
        }
        return id.length() == length ? id : ZEROS.substring(0, length - id.length()).concat(id);
    }

    /** The 32 bits at {@code place}, or a negative number if a character there is no digit. */
    private static long piece(String id, int place) {
        long bits = 0;
        for (int index = 0; index < DIGITS; index++) {
            char character = id.charAt(place * DIGITS + index);
            bits = bits << 4 | (character < 256 ? VALUES[character] : -1);
        }
        return bits;
    }
}
