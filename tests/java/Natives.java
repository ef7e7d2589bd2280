/**
 * {@code Natives LIBRARY STEP...}: loads the library late, and takes each step, which prints what it has
 * measured. The step {@code input} prints a line and waits for the end of the input.
 */
public final class Natives {
    private Natives() {}

    private static native long leak();

    private static native long churn();

    private static native long contend();

    private static native long fault();

    private static native long nap();

    private static native long readZeroes();

    private static native boolean isHooked();

    @SuppressWarnings("restricted")
    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        for (int i = 1; i < args.length; i++) {
            if (args[i].equals("input")) {
                System.out.println("hooked " + isHooked());
                while (System.in.read() >= 0) {
                    System.out.println("hooked " + isHooked());
                }
            } else {
                System.out.println(args[i] + " " + Natives.class.getDeclaredMethod(args[i]).invoke(null));
            }
        }
    }
}
