import java.io.FileInputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** {@code Hoard}: ends with no file descriptor left. */
public final class Hoard {
    private static final List<FileInputStream> FILES = new ArrayList<>();

    private Hoard() {}

    public static void main(String[] args) {
        try {
            while (true) {
                FILES.add(new FileInputStream("/dev/null"));
            }
        } catch (IOException full) {
            System.exit(0);
        }
    }
}
