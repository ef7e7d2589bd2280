import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.security.MessageDigest;
import java.util.Arrays;

/**
 * {@code Calls SECONDS}: makes tiny calls of every kind, so that most samples land in prologues,
 * epilogues, stubs and adapters. Methods named {@code leaf...} are meant to be kept from inlining.
 */
public final class Calls {
    private static final Shape[] SHAPES = {new Circle(), new Square(), new Line(), new Dot()};
    private static final Object[] OBJECTS = new Object[64];
    private static final byte[] BYTES = new byte[200];
    private static volatile double sink;

    private Calls() {}

    private interface Sided {
        int leafSides();
    }

    private abstract static class Shape implements Sided {
        abstract int leafArea(int scale);
    }

    private static final class Circle extends Shape {
        @Override public int leafSides() { return 0; }
        @Override int leafArea(int scale) { return 3 * scale * scale; }
    }

    private static final class Square extends Shape {
        @Override public int leafSides() { return 4; }
        @Override int leafArea(int scale) { return leafSum(scale, scale, 1, 2, 3, 4, 5, 6, 7L); }
    }

    private static final class Line extends Shape {
        @Override public int leafSides() { return 1; }
        @Override synchronized int leafArea(int scale) { return scale; }
    }

    private static final class Dot extends Shape {
        @Override public int leafSides() { return new int[3].length; }
        @Override int leafArea(int scale) { return 0; }
    }

    public static void main(String[] args) throws Throwable {
        long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000_000L;
        MethodHandle handle = MethodHandles.lookup().findStatic(Calls.class, "leafFib", MethodType.methodType(int.class, int.class));
        Method method = Calls.class.getDeclaredMethod("leafFib", int.class);
        MessageDigest[] digests = {MessageDigest.getInstance("MD5"), MessageDigest.getInstance("SHA-256")};
        for (int round = 0; System.nanoTime() < end; round++) {
            virtualCalls();
            sink = leafFib(12);
            indirectCalls(handle, method);
            throwing();
            intrinsics(digests[round % 2]);
            allocating();
        }
    }

    private static void virtualCalls() {
        int sum = 0;
        for (int i = 0; i < 400; i++) {
            Shape shape = SHAPES[i & 3];
            sum += shape.leafArea(i) + ((Sided) SHAPES[i + 1 & 3]).leafSides();
        }
        sink = sum;
    }

    private static void indirectCalls(MethodHandle handle, Method method) throws Throwable {
        for (int i = 0; i < 20; i++) {
            sink = (int) handle.invokeExact(3) + (Integer) method.invoke(null, 2);
        }
    }

    private static void throwing() {
        try {
            sink = leafThrow(4);
        } catch (ArithmeticException expected) {
            sink = 0;
        }
    }

    private static void intrinsics(MessageDigest digest) {
        for (int i = 0; i < 10; i++) {
            System.arraycopy(OBJECTS, 0, OBJECTS, 1, 4 * i);
            Arrays.fill(BYTES, (byte) i);
            sink = Math.sin(i + sink) + Math.log(i + 1) + new String(new char[i]).indexOf("needle") + System.identityHashCode(digest);
        }
        digest.update(BYTES);
    }

    private static void allocating() {
        for (int i = 0; i < OBJECTS.length; i++) {
            OBJECTS[i] = i % 16 == 0 ? new int[2][i] : new long[i];
        }
    }

    private static int leafSum(int a, int b, int c, int d, int e, int f, int g, int h, long i) {
        return a + b + c + d + e + f + g + h + (int) i;
    }

    static int leafFib(int n) {
        return n < 2 ? n : leafFib(n - 1) + leafFib(n - 2);
    }

    private static int leafThrow(int depth) {
        return depth == 0 ? 1 / depth : leafThrow(depth - 1) + 1;
    }
}
