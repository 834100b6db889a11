import io.lettuce.core.RedisException;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.pubsub.RedisPubSubAdapter;

/** An application that uses Lettuce at its defaults. hack/lab/src/clients.rs describes what it prints. */
public class Main {
    public static void main(String[] arguments) throws InterruptedException {
        var client = RedisClusterClient.create(System.getenv("URI"));
        var commands = client.connect().sync();
        var subscriber = client.connectPubSub();
        subscriber.addListener(new RedisPubSubAdapter<>() {
            @Override
            public void message(String channel, String message) {
                System.out.println("heard");
            }
        });
        subscriber.sync().subscribe("lettuce");
        for (int number = 0; ; number++) {
            var key = "lettuce:" + number;
            try {
                commands.set(key, "1");
                System.out.println("wrote " + key);
                commands.publish("lettuce", key);
            } catch (RedisException error) {
                System.out.println("failed " + error.getMessage());
            }
            Thread.sleep(20);
        }
    }
}
