import java.lang.management.ManagementFactory;
import java.util.LinkedList;

/** Stops a spinning and a dozing thread with long collections, and prints their nanoseconds. */
public final class Pauses {
    private static volatile long sink;

    private Pauses() {}

    public static void main(String[] args) throws InterruptedException {
        LinkedList<Object> live = new LinkedList<>();
        while (live.size() < 3_000_000) {
            live.add(new Object());
        }
        Spawn.forever("spinning", () -> sink++);
        Spawn.forever("dozing", () -> Thread.sleep(1));
        long before = collecting();
        for (int i = 0; i < 8; i++) {
            Thread.sleep(100);
            System.gc();
        }
        System.out.println("paused " + (collecting() - before) * 1_000_000);
        sink += live.size();
    }

    private static long collecting() {
        return ManagementFactory.getGarbageCollectorMXBeans().stream().mapToLong(bean -> bean.getCollectionTime()).sum();
    }
}
