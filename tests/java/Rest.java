import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.invoke.MutableCallSite;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.IntToLongFunction;
import java.util.stream.Collectors;

/** What all copies of {@link Maze0000000} share, above all what they do at the end of their path. */
public final class Rest {
    /** The mazes whose trace is out. */
    static final Set<Class<?>> KNOWN = Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));
    /** When this thread leaves its maze. */
    static final ThreadLocal<Long> DEADLINE = new ThreadLocal<>();

    private static final MutableCallSite LINK = new MutableCallSite(direct());
    private static final MethodHandle INVOKER = LINK.dynamicInvoker();
    private static final ReentrantLock LOCK = new ReentrantLock();
    private static final Object[] KEPT = new Object[4096];

    private Rest() {}

    /** Unwinds a maze. */
    public static final class Surprise extends RuntimeException {
        private static final long serialVersionUID = 1;

        Surprise() {
            super(null, null, false, false);
        }
    }

    /** Prints the JVM's trace from the maze's entrance to its end, if that is the path which the maze meant to take. */
    public static void tell(Class<?> maze, String[] path, String[] ways) {
        List<StackTraceElement> frames = Arrays.asList(new Throwable().getStackTrace());
        Collections.reverse(frames);
        List<StackTraceElement> own = frames.stream().filter(frame -> frame.getClassName().equals(maze.getName())).collect(Collectors.toList());
        if (!Arrays.equals(path, own.stream().map(StackTraceElement::getMethodName).filter(Arrays.asList(ways)::contains).toArray())) {
            System.err.println("not the intended path: " + own);
            Runtime.getRuntime().halt(1);
        }
        System.out.println(maze.getName() + own.stream().map(frame -> " " + frame.getMethodName() + ":" + frame.getLineNumber()).collect(Collectors.joining()) + " .");
        KNOWN.add(maze);
    }

    public static boolean goesOn(long visits) {
        return ThreadLocalRandom.current().nextInt(16) > (visits & 1) || System.nanoTime() < DEADLINE.get();
    }

    public static long throughChangingLink(IntToLongFunction next, int depth) {
        try {
            return (long) INVOKER.invokeExact(next, depth);
        } catch (Throwable surprise) {
            return 0;
        }
    }

    /** Throws away all code that has inlined the link. */
    static void changeLink() {
        LINK.setTarget(direct());
    }

    private static MethodHandle direct() {
        try {
            MethodType type = MethodType.methodType(long.class, int.class);
            return MethodHandles.publicLookup().findVirtual(IntToLongFunction.class, "applyAsLong", type);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    /** Mostly returns at once, so that most samples land in the maze's calls and returns. */
    public static long take() {
        int choice = ThreadLocalRandom.current().nextInt(4096);
        return choice < 200 ? takeLonger(choice) : choice;
    }

    private static long takeLonger(int choice) {
        if (choice == 0) {
            LockSupport.parkNanos(200_000);
        } else if (choice == 1) {
            synchronized (KEPT) {
                Thread.yield();
            }
        } else if (choice == 2) {
            LOCK.lock();
            Thread.yield();
            LOCK.unlock();
        } else if (choice < 8) {
            KEPT[ThreadLocalRandom.current().nextInt(KEPT.length)] = new long[choice * 100];
        } else if (choice < 12) {
            Foreign.allocate();
        } else if (choice < 30) {
            throw new Surprise();
        }
        return new int[choice].clone().length;
    }
}
