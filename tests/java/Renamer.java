import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;

/**
 * {@code Renamer MILLISECONDS [LIBRARY]}: one thread renames itself for each request, one is renamed by another
 * before each request, and one is renamed once while it is parked. A request in {@code alpha} runs under a name that
 * starts with {@code alpha}, and likewise {@code beta}. With {@code LIBRARY}, a native thread does the same.
 */
public final class Renamer {
    private static final Semaphore REQUESTS = new Semaphore(0);
    private static final Semaphore REPLIES = new Semaphore(0);
    private static volatile Object sink;

    private Renamer() {}

    private static native void runNativeThread();

    @SuppressWarnings("restricted")
    public static void main(String[] args) throws InterruptedException {
        long duration = Long.parseLong(args[0]) * 1_000_000;
        Thread parked = startDaemon("parked-initial", () -> {
            while (true) {
                LockSupport.park();
            }
        });
        Thread worker = startDaemon("worker", () -> {
            for (int request = 0; ; request++) {
                REQUESTS.acquireUninterruptibly();
                handleRequest(request, 2_000_000);
                REPLIES.release();
            }
        });
        long start = System.nanoTime();
        for (int request = 0; System.nanoTime() < start + duration; request++) {
            Thread.currentThread().setName(getName(request, "self"));
            handleRequest(request, 100_000);
        }
        long renameTime = System.nanoTime();
        parked.setName("parked-renamed");
        for (int request = 0; System.nanoTime() < renameTime + duration; request++) {
            worker.setName(getName(request, "other"));
            REQUESTS.release();
            REPLIES.acquire();
        }
        if (args.length > 1) {
            System.load(args[1]);
            runNativeThread();
        }
        System.out.println("initial " + (renameTime - start));
        System.out.println("renamed " + (System.nanoTime() - renameTime));
    }

    private static Thread startDaemon(String name, Runnable task) {
        Thread thread = new Thread(task, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    /** The names of {@code beta} are not Latin-1. */
    private static String getName(int request, String role) {
        return (request % 2 == 0 ? "alpha-" : "beta\u03b2-") + role + "-" + request;
    }

    private static void handleRequest(int request, long nanos) {
        if (request % 2 == 0) {
            alpha(nanos);
        } else {
            beta(nanos);
        }
    }

    private static void alpha(long nanos) {
        allocate(nanos);
    }

    private static void beta(long nanos) {
        allocate(nanos);
    }

    private static void allocate(long nanos) {
        for (long end = System.nanoTime() + nanos; System.nanoTime() < end; ) {
            sink = new byte[16];
        }
    }
}
