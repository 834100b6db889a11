import java.util.function.IntFunction;

/** What the Java applications share. hack/lab/src/clients.rs describes what they print. */
final class Common {
    static final String MODE = System.getenv("MODE");
    static final String URI = System.getenv("URI");
    static final String HOST = System.getenv("HOST");
    static final int PORT = Integer.parseInt(System.getenv("PORT"));
    static final String PASSWORD = System.getenv("PASSWORD");
    static final String SENTINEL_HOST = System.getenv("SENTINEL_HOST");
    static final int SENTINEL_PORT = Integer.parseInt(System.getenv().getOrDefault("SENTINEL_PORT", "0"));
    static final String SENTINEL_MASTER = System.getenv("SENTINEL_MASTER");
    static final String[] SENTINELS =
        System.getenv().getOrDefault("EXTERNAL_SENTINELS", SENTINEL_HOST + ":" + SENTINEL_PORT).split(",");
    static final boolean SSL = System.getenv("SSL") != null;
    static final String KEY_PREFIX = System.getenv("KEY_PREFIX");

    /** The step returns the key that it has written. */
    static void repeat(IntFunction<String> step) throws InterruptedException {
        for (int number = 0; ; number++) {
            try {
                System.out.println("wrote " + step.apply(number));
            } catch (RuntimeException error) {
                System.out.println("failed " + error.toString().replace('\n', ' '));
            }
            Thread.sleep(50);
        }
    }
}
