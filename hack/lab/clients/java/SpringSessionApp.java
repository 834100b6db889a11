import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.data.redis.connection.RedisSentinelConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.session.data.redis.RedisIndexedSessionRepository;
import org.springframework.session.data.redis.config.annotation.web.http.EnableRedisIndexedHttpSession;

@EnableRedisIndexedHttpSession
public class SpringSessionApp {
    @Bean
    LettuceConnectionFactory connectionFactory() {
        if (Common.MODE.equals("sentinel")) {
            var sentinel = new RedisSentinelConfiguration()
                .master(Common.SENTINEL_MASTER)
                .sentinel(Common.SENTINEL_HOST, Common.SENTINEL_PORT);
            sentinel.setSentinelPassword(Common.PASSWORD);
            sentinel.setPassword(Common.PASSWORD);
            return new LettuceConnectionFactory(sentinel);
        }
        return new LettuceConnectionFactory(LettuceConnectionFactory.createRedisConfiguration(Common.URI));
    }

    public static void main(String[] arguments) throws InterruptedException {
        var context = new AnnotationConfigApplicationContext(SpringSessionApp.class);
        var sessions = context.getBean(RedisIndexedSessionRepository.class);
        Common.repeat(number -> {
            var session = sessions.createSession();
            session.setAttribute("number", number);
            sessions.save(session);
            return "spring:session:sessions:" + session.getId();
        });
    }
}
