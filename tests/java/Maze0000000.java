import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.Random;
import java.util.function.IntToLongFunction;

/**
 * Always takes the same path of calls, which its number decides, and prints the JVM's own trace of it.
 * This is the template: each copy gets its number in place of the zeroes, and runs only on threads of that name.
 */
public final class Maze0000000 implements IntToLongFunction, Runnable {
    private static final String[] WAYS = {
        "north", "south", "east", "west", "locked", "guarded", "reflected", "handled", "deferred", "linked", "outside",
    };

    private int[] path;
    private Method reflection;
    private MethodHandle handle;
    private volatile boolean isKnown;

    public Maze0000000() {}

    @Override
    public void run() {
        prepare();
        long visits = 0;
        do {
            try {
                visits += step(0);
            } catch (Rest.Surprise expected) {
                visits++;
            }
        } while (Rest.goesOn(visits));
    }

    private synchronized void prepare() {
        if (path == null) {
            Random random = new Random(Long.parseLong("0000000") * 0x9e3779b97f4a7c15L);
            // Half of all mazes are plain calls, which the compilers inline.
            path = random.ints(2 + random.nextInt(random.nextBoolean() ? 6 : 50), 0, random.nextBoolean() ? 4 : WAYS.length).toArray();
            try {
                reflection = getClass().getMethod("applyAsLong", int.class);
                handle = MethodHandles.lookup().findVirtual(getClass(), "step", MethodType.methodType(long.class, int.class));
            } catch (ReflectiveOperationException e) {
                throw new AssertionError(e);
            }
        }
    }

    @Override
    public long applyAsLong(int depth) {
        return step(depth);
    }

    private long step(int depth) {
        if (depth == path.length) {
            return end();
        }
        switch (path[depth]) {
            case 0:
                return north(depth + 1);
            case 1:
                return south(depth + 1);
            case 2:
                return east(depth + 1);
            case 3:
                return west(depth + 1);
            case 4:
                return locked(depth + 1);
            case 5:
                return guarded(depth + 1);
            case 6:
                return reflected(depth + 1);
            case 7:
                return handled(depth + 1);
            case 8:
                return deferred(depth + 1);
            case 9:
                return linked(depth + 1);
            default:
                return outside(depth + 1);
        }
    }

    private long north(int depth) {
        return step(depth) + 3;
    }

    private long south(int depth) {
        return step(depth) * 5;
    }

    private long east(int depth) {
        return step(depth) ^ 7;
    }

    private long west(int depth) {
        return step(depth) / (depth + 1);
    }

    private synchronized long locked(int depth) {
        return step(depth);
    }

    private long guarded(int depth) {
        try {
            return step(depth);
        } catch (Rest.Surprise expected) {
            return 0;
        }
    }

    private long reflected(int depth) {
        try {
            return (Long) reflection.invoke(this, depth);
        } catch (ReflectiveOperationException surprise) {
            return 0;
        }
    }

    private long handled(int depth) {
        try {
            return (long) handle.invokeExact(this, depth);
        } catch (Throwable surprise) {
            return 0;
        }
    }

    private long deferred(int depth) {
        IntToLongFunction later = this::step;
        return later.applyAsLong(depth);
    }

    private long linked(int depth) {
        return Rest.throughChangingLink(this, depth);
    }

    private long outside(int depth) {
        return Foreign.callBack(this, depth);
    }

    private long end() {
        if (!isKnown) {
            Rest.tell(getClass(), Arrays.stream(path).mapToObj(way -> WAYS[way]).toArray(String[]::new), WAYS);
            isKnown = true;
        }
        return Rest.take() + "edition A".length();
    }
}
