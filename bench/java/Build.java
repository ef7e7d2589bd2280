import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.net.URI;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.tools.FileObject;
import javax.tools.ForwardingJavaFileManager;
import javax.tools.JavaCompiler;
import javax.tools.JavaFileManager;
import javax.tools.JavaFileObject;
import javax.tools.SimpleJavaFileObject;
import javax.tools.StandardJavaFileManager;
import javax.tools.ToolProvider;

/** {@code Build ROUNDS FOLDER PASSES}: compiles the folder's sources, and indexes their words PASSES times a round. */
public final class Build {
    private static final Pattern WORD = Pattern.compile("[A-Za-z_]\\w*");

    private Build() {}

    public static void main(String[] args) throws IOException {
        File[] sources = new File(args[1]).listFiles((folder, name) -> name.endsWith(".java"));
        List<String> texts = new ArrayList<>();
        for (File source : sources) {
            texts.add(Files.readString(source.toPath()));
        }
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        long words = 0;
        try (StandardJavaFileManager files = compiler.getStandardFileManager(null, null, null)) {
            for (int round = Integer.parseInt(args[0]); round > 0; round--) {
                compiler.getTask(null, discarding(files), null, List.of("-proc:none", "-nowarn"), null, files.getJavaFileObjects(sources)).call();
                words += index(texts, Integer.parseInt(args[2]));
            }
        }
        System.out.println(words);
    }

    private static int index(List<String> texts, int passes) {
        Map<String, Integer> counts = new TreeMap<>();
        for (int pass = 0; pass < passes; pass++) {
            for (String text : texts) {
                for (Matcher word = WORD.matcher(text); word.find(); ) {
                    counts.merge(word.group(), 1, Integer::sum);
                }
            }
        }
        return counts.size();
    }

    private static JavaFileManager discarding(JavaFileManager files) {
        return new ForwardingJavaFileManager<>(files) {
            @Override
            public JavaFileObject getJavaFileForOutput(Location location, String name, JavaFileObject.Kind kind, FileObject sibling) {
                return new SimpleJavaFileObject(URI.create("discarded:///" + name), kind) {
                    @Override
                    public OutputStream openOutputStream() {
                        return OutputStream.nullOutputStream();
                    }
                };
            }
        };
    }
}
