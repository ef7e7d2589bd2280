import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.concurrent.locks.LockSupport;

/**
 * {@code Idle THREADS SECONDS}: parks that many threads. Over the time that follows, it prints how often any
 * of them was given a CPU, and the nanoseconds that all threads but its first have used.
 */
public final class Idle {
    private Idle() {}

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < Integer.parseInt(args[0]); i++) {
            Spawn.forever("idle-" + i, LockSupport::park);
        }
        // Lets the compilers and any profiler settle.
        count();
        Thread.sleep(1500);
        long[] before = count();
        long start = System.nanoTime();
        Thread.sleep(Long.parseLong(args[1]) * 1000);
        long[] after = count();
        System.out.println("elapsed " + (System.nanoTime() - start));
        System.out.println("woken " + (after[0] - before[0]));
        System.out.println("cpu " + (after[1] - before[1]));
    }

    private static long[] count() throws IOException {
        long[] sums = new long[2];
        String own = new File("/proc/thread-self").getCanonicalFile().getName();
        for (File task : new File("/proc/self/task").listFiles()) {
            String name = read(task, "comm");
            String[] figures = read(task, "schedstat").trim().split(" ");
            if (!task.getName().equals(own) && !name.contains("Compiler") && figures.length == 3) {
                sums[0] += name.startsWith("idle-") ? Long.parseLong(figures[2]) : 0;
                sums[1] += Long.parseLong(figures[0]);
            }
        }
        return sums;
    }

    private static String read(File task, String name) {
        try {
            return new String(Files.readAllBytes(new File(task, name).toPath()), StandardCharsets.UTF_8);
        } catch (IOException ended) {
            return "";
        }
    }
}
