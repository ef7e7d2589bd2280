import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordedMethod;
import jdk.jfr.consumer.RecordedStackTrace;
import jdk.jfr.consumer.RecordingFile;

/** {@code Stacks FILE...}: the samples of each stack, by the parser behind {@code jfr print}, whose own output would be gigabytes. */
public final class Stacks {
    private static final Set<String> TYPES = Set.of(
        "jdk.CPUTimeSample", "jdk.ExecutionSample", "jdk.NativeMethodSample", "jdk.SafepointLatency", "jdk.JavaMonitorEnter",
        "jdk.ThreadPark", "jdk.ObjectAllocationSample", "jdk.ObjectAllocationInNewTLAB", "jdk.ObjectAllocationOutsideTLAB",
        "jdk.JavaExceptionThrow", "profiler.WallClockSample", "profiler.Malloc", "datadog.ExecutionSample",
        "datadog.MethodSample", "datadog.ObjectSample", "datadog.HeapLiveObject", "datadog.ExceptionSample");

    private Stacks() {}

    public static void main(String[] files) {
        for (String file : files) {
            System.out.println("# " + file);
            try {
                read(Path.of(file)).forEach((stack, count) -> System.out.println(stack + " " + count));
            } catch (IOException | InternalError | RuntimeException e) {
                System.out.println("unreadable 0");
            }
        }
    }

    private static Map<String, Long> read(Path file) throws IOException {
        Map<RecordedStackTrace, String> texts = new IdentityHashMap<>();
        Map<String, Long> counts = new TreeMap<>();
        try (RecordingFile recording = new RecordingFile(file)) {
            while (recording.hasMoreEvents()) {
                RecordedEvent event = recording.readEvent();
                if (TYPES.contains(event.getEventType().getName().replace("com.oracle.", ""))) {
                    long count = event.hasField("samples") ? event.getLong("samples") : event.hasField("mode") ? event.getLong("weight") : 1;
                    counts.merge(texts.computeIfAbsent(event.getStackTrace(), Stacks::text), count, Long::sum);
                }
            }
        }
        return counts;
    }

    private static String text(RecordedStackTrace stack) {
        List<String> names = new ArrayList<>();
        for (RecordedFrame frame : stack == null ? List.<RecordedFrame>of() : stack.getFrames()) {
            RecordedMethod method = frame.getMethod();
            String type = method.getDescriptor().endsWith(")L;") ? "" : method.getType().getName();
            names.add((type.isEmpty() ? "" : type + ".") + method.getName() + ":" + Math.max(frame.getLineNumber(), 0));
        }
        if (stack != null && stack.isTruncated()) {
            names.add("[truncated]:0");
        }
        return names.isEmpty() ? "[no frames]:0" : String.join(";", names.reversed());
    }
}
