/** {@code Flagged SECONDS}: one thread spins with its interrupt flag set, and another without. */
public final class Flagged {
    private static volatile long sink;

    private Flagged() {}

    public static void main(String[] args) throws InterruptedException {
        Spawn.daemon("flagged", Flagged::interrupted);
        Spawn.forever("plain", Flagged::calm);
        Thread.sleep(Long.parseLong(args[0]) * 1000);
    }

    private static void interrupted() {
        Thread.currentThread().interrupt();
        while (true) {
            sink++;
        }
    }

    private static void calm() {
        while (true) {
            sink++;
        }
    }
}
