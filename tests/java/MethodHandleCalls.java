import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/** Calls method handles that are not constants, so that some time is spent in their intrinsics. */
public final class MethodHandleCalls {
    private MethodHandleCalls() {}

    public static void main(String[] args) throws Throwable {
        MethodType type = MethodType.methodType(int.class, int.class);
        MethodHandle[] handles = {
            MethodHandles.lookup().findStatic(Integer.class, "bitCount", type),
            MethodHandles.lookup().findStatic(Integer.class, "signum", type),
        };
        int sum = 0;
        for (int i = 0; i < 200_000_000; i++) {
            sum += (int) handles[i & 1].invokeExact(i);
        }
        System.out.println(sum);
    }
}
