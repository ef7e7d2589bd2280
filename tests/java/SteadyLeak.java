import java.util.ArrayList;
import java.util.List;

/** Retains an array of 1 MB every 20 ms, 100 times, and then collects. */
public class SteadyLeak {
    static final List<byte[]> retained = new ArrayList<>();

    public static void main(String[] args) throws InterruptedException {
        for (int i = 0; i < 100; i++) {
            retained.add(new byte[1_000_000]);
            Thread.sleep(20);
        }
        System.gc();
    }
}
