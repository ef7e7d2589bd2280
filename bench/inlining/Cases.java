import java.util.Arrays;
import java.util.Random;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The loops of the inlining accuracy suite. Each {@code loop...} method is compiled by itself, with all that it calls here inlined.
 * It differs from {@link #loopBaseline} by one {@code measured...} method, or by the lines that end in the comment "measured".
 */
final class Cases {
    private static final int TABLE_MASK = (1 << 25) - 1;
    private static final int[] TABLE = new int[TABLE_MASK + 1];
    private static final long[] SOURCE = new long[64];
    private static final long[] DESTINATION = new long[64];
    private static final AtomicLong COUNTER = new AtomicLong();

    /** The never-run methods are called where a random value has none of these bits: often in the warm-up, and never after it. */
    static long guardMask = 3;
    private static long divisor = 1_000_003;
    private static long evenSink;
    private static long oddSink;
    private static volatile long volatileSink;
    private static Object objectSink;
    private static Node cursor = createCycle(1_000_000);

    static {
        Arrays.fill(TABLE, 1);
    }

    private Cases() {}

    private static final class Node {
        long padding0, padding1, padding2, padding3, padding4, padding5;
        Node next;
    }

    private static Node createCycle(int length) {
        Node[] nodes = new Node[length];
        Arrays.setAll(nodes, index -> new Node());
        // A collector copies objects in the order of their links, so they are moved before they are linked.
        System.gc();
        // Sattolo's algorithm gives a random permutation with one cycle.
        int[] successors = new int[length];
        Random random = new Random(1);
        for (int i = 1; i < length; i++) {
            int other = random.nextInt(i);
            successors[i] = successors[other];
            successors[other] = i;
        }
        for (int i = 0; i < length; i++) {
            nodes[i].next = nodes[successors[i]];
        }
        return nodes[0];
    }

    // Each step needs the result of the one before, so the CPU cannot overlap them and their times add up.

    private static long mixBefore(long x) {
        return (x ^ x >>> 31) * 0x9e3779b97f4a7c15L;
    }

    private static long mixAfter(long x) {
        return (x ^ x >>> 29) * 0xbf58476d1ce4e5b9L;
    }

    static long loopBaseline(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = mixAfter(x);
        }
        return x;
    }

    private static Node measuredGetter(Node node) {
        return node.next;
    }

    static long loopFieldCacheMiss(long x, int count) {
        Node node = cursor;
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            node = measuredGetter(node);
            x = mixAfter(x);
        }
        cursor = node;
        return x;
    }

    private static long measuredArrayCacheMiss(long x) {
        return x + TABLE[(int) (x >>> 32) & TABLE_MASK];
    }

    static long loopArrayCacheMiss(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = measuredArrayCacheMiss(x);
            x = mixAfter(x);
        }
        return x;
    }

    private static int measuredElement(long x) {
        return TABLE[(int) (x >>> 32) & TABLE_MASK];
    }

    /** The compiler can fuse the load with the caller's conversion. */
    static long loopFusedCacheMiss(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x += measuredElement(x);
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredAtomicAdd(long x) {
        return x + COUNTER.addAndGet(x);
    }

    static long loopAtomicAdd(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = measuredAtomicAdd(x);
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredCompareAndSet(long x) {
        return COUNTER.compareAndSet(COUNTER.get(), x) ? x : 0;
    }

    static long loopCompareAndSet(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = measuredCompareAndSet(x);
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredDivision(long x) {
        return x + x / divisor;
    }

    static long loopDivision(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = measuredDivision(x);
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredSquareRoot(long x) {
        return x + (long) Math.sqrt(x >>> 1);
    }

    static long loopSquareRoot(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = measuredSquareRoot(x);
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredLogarithm(long x) {
        return x + (long) Math.log(x >>> 1);
    }

    static long loopLogarithm(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = measuredLogarithm(x);
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredArrayCopy(long x) {
        System.arraycopy(SOURCE, 0, DESTINATION, 0, SOURCE.length);
        return x + DESTINATION[(int) (x >>> 58)];
    }

    static long loopArrayCopy(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = measuredArrayCopy(x);
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredArithmetic(long x) {
        return Long.rotateLeft(x * x + 1, 23) * (x | 1) + x;
    }

    static long loopArithmetic(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = measuredArithmetic(x);
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredVolatileStore(long x) {
        volatileSink = x;
        return volatileSink;
    }

    static long loopVolatileStore(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = measuredVolatileStore(x);
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredStoreCacheMiss(long x) {
        TABLE[(int) (x >>> 32) & TABLE_MASK] = 1;
        return x;
    }

    static long loopStoreCacheMiss(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = measuredStoreCacheMiss(x);
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredAllocation(long x) {
        objectSink = new long[32];
        return x;
    }

    static long loopAllocation(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = measuredAllocation(x);
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredMispredictedBranch(long x) {
        if (x < 0) {
            oddSink = x;
        } else {
            evenSink = x;
        }
        return x;
    }

    static long loopMispredictedBranch(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = measuredMispredictedBranch(x);
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredDenseSwitch(long x) {
        switch ((int) (x >>> 59)) {
            case 0: return x + 3;
            case 1: return x ^ 5;
            case 2: return x - 7;
            case 3: return x + 9;
            case 4: return x ^ 11;
            case 5: return x - 13;
            case 6: return x + 15;
            case 7: return x ^ 17;
            case 8: return x - 19;
            case 9: return x + 21;
            case 10: return x ^ 23;
            case 11: return x - 25;
            case 12: return x + 27;
            case 13: return x ^ 29;
            case 14: return x - 31;
            case 15: return x + 33;
            case 16: return x ^ 35;
            case 17: return x - 37;
            case 18: return x + 39;
            case 19: return x ^ 41;
            case 20: return x - 43;
            case 21: return x + 45;
            case 22: return x ^ 47;
            case 23: return x - 49;
            case 24: return x + 51;
            case 25: return x ^ 53;
            case 26: return x - 55;
            case 27: return x + 57;
            case 28: return x ^ 59;
            case 29: return x - 61;
            case 30: return x + 63;
            default: return x;
        }
    }

    static long loopDenseSwitch(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = measuredDenseSwitch(x);
            x = mixAfter(x);
        }
        return x;
    }

    static long loopCacheMissLine(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x += TABLE[(int) (x >>> 32) & TABLE_MASK]; // measured
            x = mixAfter(x);
        }
        return x;
    }

    static long loopDivisionLine(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x += x / divisor; // measured
            x = mixAfter(x);
        }
        return x;
    }

    static long loopBranchLine(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            if (x < 0) { // measured
                oddSink = x; // measured
            } // measured
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredNeverRun(long x) {
        oddSink = x;
        return x * x + 1;
    }

    static long loopNeverRunBranch(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            if (((x | 4) & guardMask) == 0) {
                x = measuredNeverRun(x);
            }
            x = mixAfter(x);
        }
        return x;
    }

    static long loopNeverRunAfterMisprediction(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            if (x < 0) {
                evenSink = x;
            } else if (((x | 4) & guardMask) == 0) {
                x = measuredNeverRun(x);
            }
            x = mixAfter(x);
        }
        return x;
    }

    private static long measuredNeverRunProduct(long x) {
        oddSink = x;
        return x * x * x;
    }

    private static long computeProduct(long x) {
        evenSink = x;
        return x * x * x + x;
    }

    /** Both branches compute the same product, which a compiler may move ahead of the test. */
    static long loopNeverRunCommonExpression(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mixBefore(x + i);
            x = ((x | 4) & guardMask) == 0 ? measuredNeverRunProduct(x) : computeProduct(x);
            x = mixAfter(x);
        }
        return x;
    }
}
