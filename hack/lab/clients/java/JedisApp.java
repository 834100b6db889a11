import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisCluster;
import redis.clients.jedis.JedisPooled;
import redis.clients.jedis.JedisSentineled;
import redis.clients.jedis.UnifiedJedis;

public class JedisApp {
    public static void main(String[] arguments) throws InterruptedException {
        var config = DefaultJedisClientConfig.builder().password(Common.PASSWORD).ssl(Common.SSL).build();
        var address = new HostAndPort(Common.HOST, Common.PORT);
        var sentinels = Stream.of(Common.SENTINELS).map(HostAndPort::from).collect(Collectors.toSet());
        UnifiedJedis client = switch (Common.MODE) {
            case "sentinel" -> new JedisSentineled(Common.SENTINEL_MASTER, config, sentinels, config);
            case "shards" -> new JedisCluster(Set.of(address), config);
            default -> new JedisPooled(address, config);
        };
        Common.repeat(number -> {
            var key = Common.KEY_PREFIX + "jedis:" + number;
            client.set(key, "1");
            return key;
        });
    }
}
