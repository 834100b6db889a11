import java.util.Set;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisCluster;
import redis.clients.jedis.JedisPooled;
import redis.clients.jedis.JedisSentineled;
import redis.clients.jedis.UnifiedJedis;

public class JedisApp {
    public static void main(String[] arguments) throws InterruptedException {
        var config = DefaultJedisClientConfig.builder().password(Common.PASSWORD).build();
        var address = new HostAndPort(Common.HOST, Common.PORT);
        var sentinel = new HostAndPort(Common.SENTINEL_HOST, Common.SENTINEL_PORT);
        UnifiedJedis client = switch (Common.MODE) {
            case "sentinel" -> new JedisSentineled(Common.SENTINEL_MASTER, config, Set.of(sentinel), config);
            case "shards" -> new JedisCluster(Set.of(address), config);
            default -> new JedisPooled(address, config);
        };
        Common.repeat(number -> {
            var key = "jedis:" + number;
            client.set(key, "1");
            return key;
        });
    }
}
