import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;

/**
 * {@code Phases SECONDS}: two threads compute and wait in turn, each in its own proportions, and print the
 * nanoseconds that each phase has taken as collapsed stacks.
 */
public final class Phases {
    private static volatile long sink;

    private final Map<String, Long> spent = new TreeMap<>();
    private final Object monitor = new Object();
    private final Semaphore asked = new Semaphore(0);
    private final Semaphore holding = new Semaphore(0);
    private final Random random = new Random(1);
    private volatile Spawn.Work favour;

    private Phases() {}

    public static void main(String[] args) throws Exception {
        // Loading and linking take up to 200 ms, which no phase would count.
        new Phases().run(System.nanoTime(), 1, 1, 1, 1, 1, 1);
        long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000_000;
        Thread busy = Spawn.daemon("busy", () -> new Phases().run(end, 40, 20, 10, 15, 10, 5));
        Thread patient = Spawn.daemon("patient", () -> new Phases().run(end, 5, 10, 30, 35, 5, 15));
        busy.join();
        patient.join();
    }

    private void run(long end, int... millis) throws Exception {
        Spawn.forever("partner", () -> {
            asked.acquire();
            favour.run();
        });
        try (ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
                Socket near = new Socket(server.getInetAddress(), server.getLocalPort());
                Socket far = server.accept()) {
            do {
                time("compute", () -> compute(about(millis[0])));
                time("sleep", () -> sleep(about(millis[1])));
                ask(() -> hold(about(millis[2])));
                holding.acquire();
                time("lock", this::lock);
                ask(() -> {
                    Thread.sleep(about(millis[3]));
                    far.getOutputStream().write(1);
                });
                time("read", () -> read(near));
                time("await", () -> await(about(millis[4])));
                time("park", () -> park(about(millis[5])));
            } while (System.nanoTime() < end);
        }
        spent.put("cpu", ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime());
        spent.forEach((phase, nanos) -> System.out.println(Thread.currentThread().getName() + ";" + phase + " " + nanos));
    }

    private int about(int millis) {
        return 1 + random.nextInt(2 * millis);
    }

    private void ask(Spawn.Work work) {
        favour = work;
        asked.release();
    }

    private void time(String phase, Spawn.Work work) throws Exception {
        long start = System.nanoTime();
        work.run();
        spent.merge(phase, System.nanoTime() - start, Long::sum);
    }

    private void hold(int millis) throws InterruptedException {
        synchronized (monitor) {
            holding.release();
            Thread.sleep(millis);
        }
    }

    private static void compute(int millis) {
        for (long end = System.nanoTime() + millis * 1_000_000L; System.nanoTime() < end; ) {
            for (int i = 0; i < 1000; i++) {
                sink++;
            }
        }
    }

    private static void sleep(int millis) throws InterruptedException {
        Thread.sleep(millis);
    }

    private void lock() {
        synchronized (monitor) {
            sink++;
        }
    }

    private static void read(Socket socket) throws Exception {
        sink += socket.getInputStream().read();
    }

    private synchronized void await(int millis) throws InterruptedException {
        wait(millis);
    }

    private static void park(int millis) {
        LockSupport.parkNanos(millis * 1_000_000L);
    }
}
