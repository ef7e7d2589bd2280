import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** For each line of its input, spends that many milliseconds of CPU time in {@code burn}, and answers. */
public final class Burner {
    private static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    private static volatile long sink;

    private Burner() {}

    public static void main(String[] args) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; ) {
            burn(Long.parseLong(line) * 1_000_000);
            System.out.println("done");
        }
    }

    static void burn(long nanos) {
        for (long end = CLOCK.getCurrentThreadCpuTime() + nanos; CLOCK.getCurrentThreadCpuTime() < end; ) {
            long value = sink;
            for (int i = 0; i < 50_000; i++) {
                value = value * value + 1;
            }
            sink = value;
        }
    }
}
