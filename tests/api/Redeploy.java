import java.io.File;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;

/** Uses the API through a class loader of its own, as a web application does, and fails if that stays. */
public class Redeploy {
    public static void main(String[] arguments) throws Exception {
        WeakReference<ClassLoader> loader = deploy(new File(arguments[0]).toURI().toURL());
        for (int round = 0; loader.get() != null; round++) {
            if (round == 100) {
                throw new AssertionError("the class loader is still reachable");
            }
            System.gc();
            Thread.sleep(10);
        }
    }

    private static WeakReference<ClassLoader> deploy(URL jar) throws Exception {
        try (URLClassLoader loader = new URLClassLoader(new URL[] {jar}, null)) {
            Class<?> api = loader.loadClass("cupper.Cupper");
            if (!(Boolean) api.getMethod("isPresent").invoke(null)) {
                throw new AssertionError("no agent");
            }
            ((AutoCloseable) api.getMethod("label", String.class, String.class).invoke(null, "route", "/")).close();
            return new WeakReference<>(loader);
        }
    }
}
