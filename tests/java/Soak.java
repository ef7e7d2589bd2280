/** {@code Soak TEMPLATE}: runs about 70 copies of that class a second, each once on a new thread, until its input ends. */
public final class Soak {
    private static final long NANOS_EACH = 14_000_000;

    private Soak() {}

    public static void main(String[] args) throws Exception {
        Copies copies = new Copies(args[0]);
        System.out.println("running");
        Thread input = Spawn.daemon("input", System.in::read);
        long start = System.nanoTime();
        int count = 0;
        while (input.isAlive()) {
            String digits = Copies.digits(++count);
            Spawn.daemon(digits, copies.create(digits)::run).join();
            if (count % 200 == 0) {
                System.gc();
            }
            Thread.sleep(Math.max(0, start + count * NANOS_EACH - System.nanoTime()) / 1_000_000);
        }
        System.out.println("classes " + count);
    }
}
