/** {@code Harness LIBRARY COMMAND...}: drives the library as JMH drives async-profiler, and works after each start. */
public final class Harness {
    private static volatile Object sink;

    private Harness() {}

    private native String execute0(String command);

    @SuppressWarnings("restricted")
    public static void main(String[] args) {
        System.load(args[0]);
        for (int i = 1; i < args.length; i++) {
            System.out.println(new Harness().execute0(args[i]).trim());
            if (args[i].startsWith("start")) {
                work();
            }
        }
    }

    private static void work() {
        for (long end = System.nanoTime() + 300_000_000; System.nanoTime() < end; ) {
            sink = new int[1000];
        }
    }
}
