import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.management.ManagementFactory;
import java.util.Random;

/** {@code Upcalls CPU_SECONDS}: sorts with libc's {@code qsort} and a comparator in Java. */
public final class Upcalls {
    private static final long ELEMENT_COUNT = 10_000;
    private static volatile int sink;

    private Upcalls() {}

    public static void main(String[] args) throws Throwable {
        Linker linker = Linker.nativeLinker();
        MethodHandle qsort = linker.downcallHandle(
                linker.defaultLookup().find("qsort").orElseThrow(),
                FunctionDescriptor.ofVoid(ADDRESS, JAVA_LONG, JAVA_LONG, ADDRESS));
        var element = ADDRESS.withTargetLayout(JAVA_INT);
        var descriptor = FunctionDescriptor.of(JAVA_INT, element, element);
        MethodHandle compare = MethodHandles.lookup().findStatic(Upcalls.class, "compare", descriptor.toMethodType());
        MemorySegment comparator = linker.upcallStub(compare, descriptor, Arena.global());
        MemorySegment array = Arena.global().allocate(4 * ELEMENT_COUNT, 4);
        Random random = new Random(1);
        while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < Double.parseDouble(args[0]) * 1e9) {
            for (int i = 0; i < ELEMENT_COUNT; i++) {
                array.setAtIndex(JAVA_INT, i, random.nextInt());
            }
            qsort.invokeExact(array, ELEMENT_COUNT, 4L, comparator);
        }
    }

    private static int compare(MemorySegment left, MemorySegment right) {
        sink++;
        return Integer.compare(left.get(JAVA_INT, 0), right.get(JAVA_INT, 0));
    }
}
