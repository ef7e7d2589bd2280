package cupper;

import java.io.ByteArrayOutputStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** Labels that are in force on one thread until this is closed. */
public final class Scope implements AutoCloseable {
    /** The most bytes that the agent holds of a thread's keys and values. */
    private static final int MOST_BYTES = 480;

    /** What a thread has when no scope is open, and what callers get when there is no agent. */
    static final Scope NONE = new Scope(null, null, 0, 0, 0, new byte[0]);

    /**
     * Each thread's innermost scope, or null, in an array of one. A class of ours would stay there, and keep
     * a web application's class loader alive for as long as the server's threads.
     */
    private static final ThreadLocal<Object[]> CELLS = ThreadLocal.withInitial(() -> new Object[1]);

    private final Thread thread;
    private final Object[] cell;
    private final Scope outer;
    private final long traceHigh;
    private final long traceLow;
    private final long span;
    private final byte[] pairs;

    private Scope(Object[] cell, Scope outer, long traceHigh, long traceLow, long span, byte[] pairs) {
        this.thread = cell == null ? null : Thread.currentThread();
        this.cell = cell;
        this.outer = outer;
        this.traceHigh = traceHigh;
        this.traceLow = traceLow;
        this.span = span;
        this.pairs = pairs;
    }

    static Scope withSpan(long traceHigh, long traceLow, long span) {
        Object[] cell = CELLS.get();
        Scope top = innermost(cell);
        return enter(cell, new Scope(cell, top, traceHigh, traceLow, span, top.pairs));
    }

    static Scope withLabel(String key, String value) {
        Object[] cell = CELLS.get();
        Scope top = innermost(cell);
        byte[] pairs = replaced(top.pairs, encode(key), encode(value));
        return enter(cell, new Scope(cell, top, top.traceHigh, top.traceLow, top.span, pairs));
    }

    /**
     * Brings back the labels that were in force before, and so closes the scopes within this one too. It
     * does nothing a second time, or on another thread.
     */
    @Override
    public void close() {
        if (thread == Thread.currentThread()) {
            for (Scope open = innermost(cell); open != NONE; open = open.outer) {
                if (open == this) {
                    enter(cell, outer);
                    return;
                }
            }
        }
    }

    private static Scope innermost(Object[] cell) {
        return cell[0] == null ? NONE : (Scope) cell[0];
    }

    private static Scope enter(Object[] cell, Scope scope) {
        byte[] changed = scope.pairs == innermost(cell).pairs ? null : scope.pairs;
        cell[0] = scope == NONE ? null : scope;
        Agent.setLabels(Thread.currentThread(), scope.traceHigh, scope.traceLow, scope.span, changed);
        return scope;
    }

    private static byte[] encode(String text) {
        return (String.valueOf(text).replace('\0', '\uFFFD') + '\0').getBytes(StandardCharsets.UTF_8);
    }

    /** {@code pairs} without {@code key}, and then with its new value if that fits. */
    private static byte[] replaced(byte[] pairs, byte[] key, byte[] value) {
        ByteArrayOutputStream result = new ByteArrayOutputStream();
        for (int start = 0, end; start < pairs.length; start = end) {
            int middle = after(pairs, start);
            end = after(pairs, middle);
            if (!Arrays.equals(Arrays.copyOfRange(pairs, start, middle), key)) {
                result.write(pairs, start, end - start);
            }
        }
        if ((long) result.size() + key.length + value.length <= MOST_BYTES) {
            result.write(key, 0, key.length);
            result.write(value, 0, value.length);
        }
        return result.toByteArray();
    }

    private static int after(byte[] texts, int start) {
        int end = start;
        while (texts[end] != 0) {
            end++;
        }
        return end + 1;
    }
}
