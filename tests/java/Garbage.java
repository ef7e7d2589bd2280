import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.util.ArrayList;
import java.util.List;

/**
 * {@code Garbage GIGABYTES SHAPE [collect]}: allocates that much garbage, and leaks 128 MiB during the first half.
 * {@code SHAPE} is the size of its arrays, or {@code graph} for cyclic graphs of 1 MB, in which each object reaches
 * all others. With {@code collect} it requests a collection after three quarters. It prints the bytes that it has
 * leaked, and the old generation's peak.
 */
public final class Garbage {
    private static final int ROUND_BYTES = 1 << 20;
    private static final int LEAK_SIZE = 4096;
    private static final int LEAK_COUNT = 1 << 15;
    private static final int HEADER_BYTES = 16;

    private static final List<long[]> LEAKED = new ArrayList<>();
    private static volatile Object sink;

    private Garbage() {}

    public static void main(String[] args) {
        long roundCount = Long.parseLong(args[0]) << 10;
        for (long round = 0; round < roundCount; round++) {
            if (args[1].equals("graph")) {
                discardGraph();
            } else {
                discardArrays(Integer.parseInt(args[1]));
            }
            while (LEAKED.size() < Math.min(LEAK_COUNT, 2 * round * LEAK_COUNT / roundCount)) {
                leak();
            }
            if (args.length > 2 && round == roundCount * 3 / 4) {
                System.gc();
            }
        }
        System.out.println("leaked " + (long) LEAKED.size() * LEAK_SIZE);
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getName().contains("Old")) {
                System.out.println("peak " + pool.getPeakUsage().getUsed());
            }
        }
    }

    private static void discardArrays(int size) {
        for (int bytes = 0; bytes < ROUND_BYTES; bytes += size) {
            sink = new byte[size];
        }
        sink = null;
    }

    private static void discardGraph() {
        Object[] root = new Object[1024];
        for (int i = 0; i < root.length; i++) {
            Object[] node = new Object[126];
            node[0] = root;
            root[i] = node;
        }
        sink = root;
        sink = null;
    }

    private static void leak() {
        LEAKED.add(new long[(LEAK_SIZE - HEADER_BYTES) / 8]);
    }
}
