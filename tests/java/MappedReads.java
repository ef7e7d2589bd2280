import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Paths;
import java.util.Random;

/** {@code MappedReads FILE}: reads random bytes of a mapped file for up to 2 s. Prints its time off the CPU. */
public final class MappedReads {
    private static volatile int sink;

    private MappedReads() {}

    public static void main(String[] args) throws IOException {
        try (FileChannel channel = FileChannel.open(Paths.get(args[0]))) {
            MappedByteBuffer buffer = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size());
            long startCpu = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
            long start = System.nanoTime();
            readRandomBytes(buffer, start + 2_000_000_000L);
            long cpu = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - startCpu;
            System.out.println("off-cpu " + (System.nanoTime() - start - cpu));
        }
    }

    private static void readRandomBytes(MappedByteBuffer buffer, long end) {
        Random random = new Random(1);
        for (int count = 0; count < 20_000 && System.nanoTime() < end; count++) {
            sink += buffer.get(random.nextInt(buffer.limit()));
        }
    }
}
