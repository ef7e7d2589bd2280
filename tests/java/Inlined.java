import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Arrays;
import java.util.Random;

/**
 * {@code Inlined MILLISECONDS LOOP...}: runs each {@code loop...} method for that much CPU time. Those methods are meant to be compiled
 * by themselves, with all that they call inlined.
 */
public final class Inlined {
    private static final int TABLE_MASK = (1 << 24) - 1;
    private static final int NODE_MASK = (1 << 20) - 1;

    /** A never-run method is called where a random value has none of these bits: often in the warm-up, and never after it. */
    private static long guardMask;
    private static long sink;
    private static Node cursor;
    private static Node[] nodes;
    private static int[] table;

    private Inlined() {}

    private interface Loop {
        long run(long x, int count);
    }

    private static final class Node {
        long value, padding1, padding2, padding3, padding4, padding5;
        Node next;

        long getValue() {
            return value;
        }

        Node getNext() {
            return next;
        }
    }

    public static void main(String[] args) {
        for (int i = 1; i < args.length; i++) {
            Loop loop = prepareLoop(args[i]);
            long x = 1;
            guardMask = 3;
            for (int call = 0; call < 20_000; call++) {
                x = loop.run(x, 20);
            }
            guardMask = 4;
            measure(loop, Long.parseLong(args[0]) * 1_000_000);
        }
    }

    private static void measure(Loop loop, long durationNanos) {
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        long end = threads.getCurrentThreadCpuTime() + durationNanos;
        for (long x = 1; threads.getCurrentThreadCpuTime() < end; ) {
            x = loop.run(x, 50_000);
        }
    }

    private static Loop prepareLoop(String name) {
        switch (name) {
            case "loopGetter":
                cursor = createCycle(1_000_000);
                return Inlined::loopGetter;
            case "loopLarge":
                table = new Random(1).ints(TABLE_MASK + 1).toArray();
                return Inlined::loopLarge;
            case "loopFusedElement":
                table = new Random(1).ints(TABLE_MASK + 1).toArray();
                return Inlined::loopFusedElement;
            case "loopFusedField":
                nodes = new Node[NODE_MASK + 1];
                Arrays.setAll(nodes, index -> new Node());
                return Inlined::loopFusedField;
            case "loopNeverRun":
                return Inlined::loopNeverRun;
            case "loopCommonExpression":
                return Inlined::loopCommonExpression;
            case "loopSwitch":
                return Inlined::loopSwitch;
            default:
                throw new IllegalArgumentException(name);
        }
    }

    private static Node createCycle(int length) {
        nodes = new Node[length];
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

    private static long mix(long x) {
        return (x ^ x >>> 31) * 0x9e3779b97f4a7c15L;
    }

    /** Misses the cache in the getter, which takes about a hundred times as long as the rest. */
    private static long loopGetter(long x, int count) {
        Node node = cursor;
        for (int i = 0; i < count; i++) {
            node = node.getNext();
            x = mix(x);
        }
        cursor = node;
        return x;
    }

    private static long neverRun(long x) {
        sink = x;
        return x * x + 1;
    }

    /** The first branch is mispredicted half of the time, and its targets lie beside the never-run code. */
    private static long loopNeverRun(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mix(x + i);
            if (x < 0 && ((x | 4) & guardMask) == 0) {
                x = neverRun(x);
            }
        }
        return x;
    }

    private static long neverRunCube(long x) {
        sink = x;
        return x * x * x;
    }

    /** Both arms need the cube, so C2 computes it once, before the branch. */
    private static long loopCommonExpression(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mix(x + i);
            x = ((x | 4) & guardMask) == 0 ? neverRunCube(x) : x * x * x + x;
        }
        return x;
    }

    /** C2 compiles this to a jump table, whose jump is nearly always mispredicted. */
    private static long dispatch(long x) {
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

    private static long loopSwitch(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = dispatch(mix(x + i));
        }
        return x;
    }

    private static long mix4(long x) {
        return mix(mix(mix(mix(x))));
    }

    private static long mix16(long x) {
        return mix4(mix4(mix4(mix4(x))));
    }

    private static long mix64(long x) {
        return mix16(mix16(mix16(mix16(x))));
    }

    private static int readTable(long x) {
        return table[(int) x & TABLE_MASK];
    }

    /** C2 fuses the array's load, which misses the cache, with the conversion to {@code long}. */
    private static long loopFusedElement(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mix(x + i + readTable(x));
        }
        return x;
    }

    /** C2 fuses the getter's only instruction with the addition, and leaves no entry for the getter. */
    private static long loopFusedField(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = mix(x + i + nodes[(int) x & NODE_MASK].getValue());
        }
        return x;
    }

    /** The unused result leaves thousands of dead nodes, so that C2 renumbers the live ones. */
    private static long loopLarge(long x, int count) {
        mix64(mix64(mix64(x)));
        for (int i = 0; i < count; i++) {
            x += readTable(x) + i;
        }
        return x;
    }
}
