import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.lang.reflect.Method;
import java.util.Arrays;

/**
 * {@code Timing MILLISECONDS CASE...}: runs each case's loop for that much CPU time, in turns with the baseline loop. Prints each
 * case with the percentage of its time that the measured code takes.
 */
public final class Timing {
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static final long TURN_NANOS = 10_000_000;
    private static final int ITERATIONS_PER_CALL = 20_000;
    private static long state = 1;

    private Timing() {}

    public static void main(String[] args) throws Exception {
        long turnCount = Long.parseLong(args[0]) * 1_000_000 / TURN_NANOS;
        Method baseline = compileLoop("Baseline");
        for (String name : Arrays.copyOfRange(args, 1, args.length)) {
            Method loop = compileLoop(name);
            double[] ratios = new double[(int) turnCount];
            for (int turn = 0; turn < turnCount; turn++) {
                ratios[turn] = timeIteration(baseline, TURN_NANOS / 10) / timeIteration(loop, TURN_NANOS);
            }
            Arrays.sort(ratios);
            double share = name.startsWith("NeverRun") ? 0 : 1 - ratios[ratios.length / 2];
            System.out.println(name + " " + 100 * share);
        }
    }

    /** With {@code -Xbatch}, the loop is fully compiled when this returns. Samples under this method do not count. */
    private static Method compileLoop(String name) throws Exception {
        Method loop = Cases.class.getDeclaredMethod("loop" + name, long.class, int.class);
        Cases.guardMask = 3;
        for (int call = 0; call < 20_000; call++) {
            state = (Long) loop.invoke(null, state, 20);
        }
        Cases.guardMask = 4;
        return loop;
    }

    /** Returns the CPU nanoseconds of one iteration. */
    private static double timeIteration(Method loop, long durationNanos) throws Exception {
        long start = THREADS.getCurrentThreadCpuTime();
        long iterations = 0;
        long elapsed;
        do {
            state = (Long) loop.invoke(null, state, ITERATIONS_PER_CALL);
            iterations += ITERATIONS_PER_CALL;
            elapsed = THREADS.getCurrentThreadCpuTime() - start;
        } while (elapsed < durationNanos);
        return (double) elapsed / iterations;
    }
}
