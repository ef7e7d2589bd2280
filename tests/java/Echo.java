import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;

/** {@code Echo STATUS}: copies its input to both outputs, and exits with that status. */
public final class Echo {
    private Echo() {}

    public static void main(String[] args) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            System.out.println("out " + line);
            System.err.println("err " + line);
        }
        System.exit(Integer.parseInt(args[0]));
    }
}
