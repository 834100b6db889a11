apiVersion: redis.redis.opstreelabs.in/v1beta2
kind: RedisReplication
metadata: {name: tokens}
spec:
  clusterSize: 3
  kubernetesConfig:
    image: example.com/opstree/redis:v7.0.15
    redisSecret: {name: tokens-auth, key: pw}
  redisConfig: {additionalRedisConfig: tokens-config}
---
apiVersion: redis.redis.opstreelabs.in/v1beta2
kind: RedisSentinel
metadata: {name: tokens-sentinel}
spec:
  redisSentinelConfig: {redisReplicationName: tokens}
---
apiVersion: redis.redis.opstreelabs.in/v1beta2
kind: RedisCluster
metadata: {name: wide}
spec:
  clusterSize: 4
  redisLeader: {nodeSelector: {pool: caches}}
  storage:
    volumeClaimTemplate:
      spec: {resources: {requests: {storage: 1Gi}}}
