import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * {@code Chaos LIBRARIES FIRST_MAZE ENDING TROUBLE...}: walks mazes amid these troubles until its input ends,
 * and then ends in that way. It hangs there if one of the troubles has hung.
 */
public final class Chaos {
    private static final AtomicInteger NUMBER = new AtomicInteger();
    private static final List<Thread> TROUBLES = new ArrayList<>();
    private static Copies mazes;
    private static String libraries;
    private static volatile boolean isEnding;
    private static volatile long sink;

    private Chaos() {}

    @SuppressWarnings("restricted")
    public static void main(String[] args) throws Exception {
        libraries = args[0];
        System.load(libraries + "/libchaos.so");
        mazes = new Copies("Maze0000000");
        NUMBER.set(Integer.parseInt(args[1]));
        System.out.println("running");
        for (int i = 0; i < 2; i++) {
            Spawn.forever("walkers", () -> walk(4000).join());
        }
        for (int i = 3; i < args.length; i++) {
            start(args[i]);
        }
        sink = System.in.read();
        end(args[2]);
    }

    private static void start(String trouble) throws IOException {
        switch (trouble) {
            case "classes":
                repeat(trouble, 0, () -> walk(10).join());
                break;
            case "collections":
                repeat(trouble, 300, System::gc);
                break;
            case "deoptimisation":
                repeat(trouble, 20, Rest::changeLink);
                break;
            case "forks":
                repeat(trouble, 100, Chaos::fork);
                break;
            case "libraries":
                repeat(trouble, 1, Chaos::plugInBoth);
                break;
            case "overflows":
                repeat(trouble, 20, Churn::overflow);
                break;
            case "redefinition":
                repeat(trouble, 200, Chaos::redefine);
                break;
            case "signals":
                Foreign.startSignals();
                repeat(trouble, 50, Chaos::faultWithSignalsBlocked);
                break;
            case "stacks":
                repeat(trouble, 2, Foreign::runOnOwnStack);
                break;
            case "threads":
                repeat(trouble, 1, Chaos::startThreads);
                break;
            case "virtual":
                repeat(trouble, 0, Chaos::walkVirtually);
                break;
            case "waits":
                repeat(trouble, 0, () -> Foreign.waitUndisturbed(500));
                Spawn.daemon("accepts", new ServerSocket(0, 1, InetAddress.getLoopbackAddress())::accept);
                break;
            default:
                throw new IllegalArgumentException(trouble);
        }
    }

    private static void repeat(String name, int longestPause, Spawn.Work work) {
        TROUBLES.add(Spawn.daemon(name, () -> {
            while (!isEnding) {
                work.run();
                Thread.sleep(ThreadLocalRandom.current().nextInt(longestPause + 1));
            }
        }));
    }

    private static void end(String ending) throws InterruptedException {
        switch (ending) {
            case "calmly":
                isEnding = true;
                for (Thread trouble : TROUBLES) {
                    trouble.join();
                }
                break;
            case "return":
                break;
            case "exit":
                System.exit(0);
                break;
            case "hook":
                Runtime.getRuntime().addShutdownHook(new Thread(System::gc));
                Spawn.daemon("exits", () -> System.exit(0)).join();
                break;
            case "halt":
                Runtime.getRuntime().halt(0);
                break;
            case "native":
                Foreign.exit();
                break;
            case "crash":
                Foreign.crash();
                break;
            case "memory":
                sink = new long[Integer.MAX_VALUE / 2].length;
                break;
            default:
                throw new IllegalArgumentException(ending);
        }
    }

    private static Spawn.Work until(Runnable maze, int millis) {
        return () -> {
            Rest.DEADLINE.set(System.nanoTime() + millis * 1_000_000L);
            maze.run();
        };
    }

    private static Thread walk(int millis) throws ReflectiveOperationException {
        String digits = Copies.digits(NUMBER.incrementAndGet());
        return Spawn.daemon(digits, until(mazes.create(digits), millis));
    }

    private static void walkVirtually() throws ReflectiveOperationException, InterruptedException {
        String digits = Copies.digits(NUMBER.incrementAndGet());
        Runnable maze = mazes.create(digits);
        Spawn.virtual(digits, until(maze, 0)).join();
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < 200; i++) {
            threads.add(Spawn.virtual(digits, until(maze, i < 8 ? 500 : 0)));
        }
        for (Thread thread : threads) {
            thread.join();
        }
    }

    private static void redefine() {
        Class<?>[] known = Rest.KNOWN.toArray(new Class<?>[0]);
        for (int i = 0; i < Math.min(3, known.length); i++) {
            ThreadLocalRandom random = ThreadLocalRandom.current();
            Class<?> maze = known[random.nextInt(known.length)];
            Foreign.redefine(maze, mazes.bytes(maze.getName().substring("Maze".length()), (char) random.nextInt('A', 'Z')));
        }
    }

    private static void fork() throws IOException, InterruptedException {
        Foreign.fork();
        if (new ProcessBuilder("true").start().waitFor() != 0) {
            throw new IOException("a child has failed");
        }
    }

    /** The two take turns at one address. */
    private static void plugInBoth() {
        left();
        right();
    }

    private static void left() {
        Foreign.plugIn(libraries + "/libleft.so");
    }

    private static void right() {
        Foreign.plugIn(libraries + "/libright.so");
    }

    private static void startThreads() throws InterruptedException {
        Spawn.daemon("brief", Foreign::allocate).join();
        Foreign.runOnNativeThread(() -> sink += new int[1000].length);
    }

    /** The VM finds these two mistakes by their signals. */
    private static void faultWithSignalsBlocked() {
        Foreign.blockSignals();
        Foreign.runOnOwnStack();
        int[] array = ThreadLocalRandom.current().nextBoolean() ? null : new int[0];
        try {
            sink = 1 / array.length;
        } catch (NullPointerException | ArithmeticException expected) {
            sink++;
        }
    }
}
