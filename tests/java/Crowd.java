import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.locks.LockSupport;

/** Loads 50,000 classes and parks 1,000 threads. Then one thread spins until the input ends. */
public final class Crowd extends ClassLoader {
    private static volatile long sink;

    private Crowd() {}

    public static void main(String[] args) throws IOException, ReflectiveOperationException {
        Crowd loader = new Crowd();
        String template = new String(Files.readAllBytes(Paths.get("Churn$Gen0000000.class")), StandardCharsets.ISO_8859_1);
        for (int i = 1; i <= 50_000; i++) {
            byte[] bytes = template.replace("0000000", String.format("%07d", i)).getBytes(StandardCharsets.ISO_8859_1);
            loader.defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
        for (int i = 0; i < 1000; i++) {
            Spawn.forever("parked", LockSupport::park);
        }
        Spawn.forever("spinning", () -> sink++).setContextClassLoader(loader);
        System.out.println("running");
        while (System.in.read() >= 0) {
            sink++;
        }
    }
}
