import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;

/** Makes numbered copies of a class whose name ends in seven zeroes, each in a loader of its own. */
final class Copies {
    private final String template;

    Copies(String name) throws IOException {
        try (InputStream file = ClassLoader.getSystemResourceAsStream(name + ".class")) {
            byte[] bytes = new byte[file.available()];
            new DataInputStream(file).readFully(bytes);
            template = new String(bytes, StandardCharsets.ISO_8859_1);
        }
    }

    static String digits(int number) {
        return String.valueOf(10_000_000 + number).substring(1);
    }

    /** The class file, with {@code edition} in place of the A in its text "edition A". */
    byte[] bytes(String digits, char edition) {
        return template.replace("0000000", digits).replace("edition A", "edition " + edition).getBytes(StandardCharsets.ISO_8859_1);
    }

    Runnable create(String digits) throws ReflectiveOperationException {
        return (Runnable) new Loader().define(bytes(digits, 'A')).getConstructor().newInstance();
    }

    private static final class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
    }
}
