/** {@code Deep SECONDS DEPTH}: spins under that many frames of {@code descend}. */
public final class Deep {
    private static volatile long sink;

    private Deep() {}

    public static void main(String[] args) {
        long end = System.nanoTime() + (long) (Double.parseDouble(args[0]) * 1e9);
        System.out.println("running");
        while (System.nanoTime() < end) {
            sink = descend(Integer.parseInt(args[1]));
        }
    }

    private static long descend(int frames) {
        return frames > 1 ? descend(frames - 1) + 1 : spin();
    }

    private static long spin() {
        long value = sink;
        for (int i = 0; i < 2_000_000; i++) {
            value = value * value + 1;
        }
        return value;
    }
}
