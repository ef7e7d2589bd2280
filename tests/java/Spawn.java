import java.util.concurrent.ThreadFactory;

/** Starts the threads of the other programs. */
final class Spawn {
    interface Work {
        void run() throws Exception;
    }

    private Spawn() {}

    static Thread daemon(String name, Work work) {
        Thread thread = new Thread(() -> orHalt(work), name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static Thread forever(String name, Work work) {
        return daemon(name, () -> {
            while (true) {
                work.run();
            }
        });
    }

    /** By reflection, since all programs are compiled on JDK 8 too. */
    static Thread virtual(String name, Work work) {
        Thread thread = Virtual.FACTORY.newThread(() -> orHalt(work));
        thread.setName(name);
        thread.start();
        return thread;
    }

    private static final class Virtual {
        static final ThreadFactory FACTORY;

        static {
            try {
                Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
                FACTORY = (ThreadFactory) Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(builder);
            } catch (ReflectiveOperationException e) {
                throw new AssertionError(e);
            }
        }
    }

    private static void orHalt(Work work) {
        try {
            work.run();
        } catch (Exception e) {
            e.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }
}
