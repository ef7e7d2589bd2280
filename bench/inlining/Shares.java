import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordingFile;

/**
 * {@code Shares RECORDING CASES_SOURCE}: reads any profiler's recording of {@link Timing} with the JDK's parser. Prints for each case
 * its sample count, and the percentages of samples that are in the measured code and that are marked as imprecise.
 */
public final class Shares {
    private Shares() {}

    private static final class Counts {
        int total;
        int measured;
        int imprecise;
    }

    public static void main(String[] args) throws Exception {
        List<String> source = Files.readAllLines(Paths.get(args[1]));
        Map<String, Counts> cases = new TreeMap<>();
        for (RecordedEvent event : RecordingFile.readAllEvents(Paths.get(args[0]))) {
            if (event.getStackTrace() == null) {
                continue;
            }
            List<RecordedFrame> frames = event.getStackTrace().getFrames();
            RecordedFrame loop = findFrame(frames, "Cases.loop");
            // A stack that is broken below the loop still counts, unless it shows the warm-up.
            if (loop == null || findFrame(frames, "Timing.compileLoop") != null) {
                continue;
            }
            Counts counts = cases.computeIfAbsent(loop.getMethod().getName().substring("loop".length()), name -> new Counts());
            boolean isMeasuredLine = loop.getLineNumber() > 0 && source.get(loop.getLineNumber() - 1).endsWith("// measured");
            counts.total++;
            if (isMeasuredLine || findFrame(frames, "Cases.measured") != null) {
                counts.measured++;
            }
            if (event.hasField("biased") && event.getBoolean("biased")) {
                counts.imprecise++;
            }
        }
        cases.forEach((name, counts) -> {
            System.out.println(name + " " + counts.total);
            System.out.println(name + " " + 100.0 * counts.measured / counts.total);
            System.out.println(name + " " + 100.0 * counts.imprecise / counts.total);
        });
    }

    private static RecordedFrame findFrame(List<RecordedFrame> frames, String prefix) {
        for (RecordedFrame frame : frames) {
            if ((frame.getMethod().getType().getName() + "." + frame.getMethod().getName()).startsWith(prefix)) {
                return frame;
            }
        }
        return null;
    }
}
