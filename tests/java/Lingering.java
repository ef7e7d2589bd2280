/** Exits at once, but a shutdown hook takes three seconds. */
public final class Lingering {
    private Lingering() {}

    public static void main(String[] args) {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> Burner.burn(3_000_000_000L)));
    }
}
