import com.sun.management.OperatingSystemMXBean;
import cupper.Cupper;
import cupper.Scope;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;

/** Uses the Java API. The first argument names one of the methods below. */
@SuppressWarnings("try")
public final class Requests {
    private static final String TRACE = "4bf92f3577b34da6a3ce929d0e0e4736";
    private static final String[] ROUTES = {"/dear", "/ch\u00e9ap"};

    private static volatile long sink;
    /** Only those yield. A platform thread that does runs in step with the tick of a busy machine. */
    private static boolean areVirtual;

    private Requests() {}

    public static void main(String[] args) throws Exception {
        Requests.class.getDeclaredMethod(args[0], String[].class).invoke(null, (Object) args);
    }

    /** {@code serve platform|virtual CPU_SECONDS}: the same code serves two routes, one at three times the other's cost. */
    static void serve(String[] args) throws InterruptedException {
        long end = Long.parseLong(args[2]) * 1_000_000_000;
        OperatingSystemMXBean system = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        areVirtual = args[1].equals("virtual");
        System.out.println("running");
        for (int i = 0; i < 8; i++) {
            Spawn.Work work = () -> {
                while (true) {
                    // At random, since a cycle can keep in step with the kernel's tick.
                    int pick = ThreadLocalRandom.current().nextInt(2);
                    handle(ROUTES[pick], 3 - 2 * pick, 1 + pick);
                }
            };
            if (areVirtual) {
                Spawn.virtual("server", work);
            } else {
                Spawn.daemon("server", work);
            }
        }
        // Asked here, since the kernel switches threads at this call, which would tie their turns to their requests.
        while (system.getProcessCpuTime() < end) {
            Thread.sleep(100);
        }
    }

    private static void handle(String route, int steps, long span) {
        try (Scope stale = Cupper.label("route", "replaced");
                Scope labelled = Cupper.label("route", route);
                Scope traced = Cupper.span(TRACE, Long.toHexString(span))) {
            for (int step = 0; step < steps; step++) {
                work();
                if (areVirtual) {
                    Thread.yield();
                }
            }
        }
    }

    /** Of a random length, or the threads would keep in step with the kernel's tick. */
    private static void work() {
        int rounds = ThreadLocalRandom.current().nextInt(400_000);
        long value = sink;
        for (int i = 0; i < rounds; i++) {
            value = value * value + i;
        }
        sink = value;
    }

    /** Waits at one place for a second under each of two labels, and then under none. */
    static void await(String[] args) {
        for (String request : new String[] {"first", "second", null}) {
            try (Scope scope = request == null ? null : Cupper.label("request", request)) {
                LockSupport.parkNanos(1_000_000_000);
            }
        }
    }

    /** {@code spans MILLIONS}: opens that many with ids of their own, and prints the nanoseconds of one at best. */
    static void spans(String[] args) {
        String[] ids = {"00f067aa0ba902b7", "53995c3f42cd8ad8"};
        long[] best = {Long.MAX_VALUE, Long.MAX_VALUE};
        for (long round = 0; round < Long.parseLong(args[1]); round++) {
            long start = System.nanoTime();
            for (int i = 0; i < 1_000_000; i++) {
                Cupper.span(1, round, round * 1_000_000 + i + 1).close();
            }
            long middle = System.nanoTime();
            for (int i = 0; i < 1_000_000; i++) {
                Cupper.span(TRACE, ids[i & 1]).close();
            }
            best[0] = Math.min(best[0], middle - start);
            best[1] = Math.min(best[1], System.nanoTime() - middle);
        }
        System.out.println("numbers " + best[0] / 1e6);
        System.out.println("text " + best[1] / 1e6);
    }

    /** Records itself into files, and prints what the agent says. */
    static void control(String[] args) {
        System.out.println("present " + Cupper.isPresent());
        Cupper.start("interval=1ms,label=own:%{own}");
        for (long end = System.nanoTime() + 300_000_000; System.nanoTime() < end; ) {
            handle("/dear", 1, 1);
        }
        Cupper.dump(new File("while, 100%p.collapsed").toPath());
        Cupper.stop();
        Cupper.dump(new File("after.jfr").toPath());
        try {
            Cupper.start("wal");
        } catch (IllegalStateException refusal) {
            System.out.println(refusal.getMessage());
        }
    }
}
