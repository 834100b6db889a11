import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.api.sync.RedisClusterCommands;
import io.lettuce.core.pubsub.RedisPubSubAdapter;
import io.lettuce.core.pubsub.StatefulRedisPubSubConnection;

public class LettuceApp {
    public static void main(String[] arguments) throws InterruptedException {
        RedisClusterCommands<String, String> commands;
        StatefulRedisPubSubConnection<String, String> subscriber;
        if (Common.MODE.equals("shards")) {
            var client = RedisClusterClient.create(Common.URI);
            commands = client.connect().sync();
            subscriber = client.connectPubSub();
        } else {
            var uri = RedisURI.create(Common.URI);
            if (Common.MODE.equals("sentinel")) {
                var builder = RedisURI.builder();
                for (var sentinel : Common.SENTINELS) {
                    var address = sentinel.split(":");
                    builder.withSentinel(address[0], Integer.parseInt(address[1]), Common.PASSWORD);
                }
                uri = builder.withSentinelMasterId(Common.SENTINEL_MASTER)
                    .withPassword(Common.PASSWORD.toCharArray())
                    .withSsl(Common.SSL)
                    .build();
            }
            var client = RedisClient.create(uri);
            commands = client.connect().sync();
            subscriber = client.connectPubSub();
        }
        subscriber.addListener(new RedisPubSubAdapter<>() {
            @Override
            public void message(String channel, String message) {
                System.out.println("heard");
            }
        });
        // Two versions run at once, and must not hide each other's losses.
        var name = "lettuce-" + ProcessHandle.current().pid();
        subscriber.sync().subscribe(name);
        Common.repeat(number -> {
            var key = Common.KEY_PREFIX + name + ":" + number;
            commands.set(key, "1");
            commands.publish(name, key);
            return key;
        });
    }
}
