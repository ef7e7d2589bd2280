import com.sun.net.httpserver.HttpServer;
import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.URI;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.LongAdder;
import java.util.logging.FileHandler;
import java.util.logging.Logger;
import java.util.zip.GZIPOutputStream;

/** {@code Web SECONDS}: the JDK's HTTP server logs and compresses for its HTTP client, on loopback. */
public final class Web {
    private Web() {}

    public static void main(String[] args) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        System.setProperty("http.maxConnections", "16");
        Logger log = Logger.getLogger("web");
        log.setUseParentHandlers(false);
        log.addHandler(new FileHandler("web.log", 1 << 20, 1));
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 64);
        server.setExecutor(Executors.newFixedThreadPool(8));
        server.createContext("/", exchange -> {
            log.info(exchange.getRequestURI().toString());
            ByteArrayOutputStream page = new ByteArrayOutputStream();
            try (OutputStream zipped = new GZIPOutputStream(page)) {
                zipped.write(exchange.getRequestHeaders().entrySet().toString().getBytes(StandardCharsets.UTF_8));
            }
            exchange.sendResponseHeaders(200, page.size());
            page.writeTo(exchange.getResponseBody());
            exchange.close();
        });
        server.start();
        InetSocketAddress address = server.getAddress();
        URL url = new URI("http", null, address.getHostString(), address.getPort(), "/", null, null).toURL();
        LongAdder requests = new LongAdder();
        for (int i = 0; i < 8; i++) {
            Spawn.forever("client", () -> {
                try (InputStream body = url.openConnection(Proxy.NO_PROXY).getInputStream()) {
                    while (body.read() >= 0) {
                        body.skip(body.available());
                    }
                }
                requests.increment();
            });
        }
        Pace.print(args[0], requests);
        System.exit(0);
    }
}
