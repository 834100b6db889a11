# One backup, now, of a RedisCluster that has `spec.backup`.
apiVersion: cache.larder.dev/v1
kind: RedisBackup
metadata:
  name: shop-before-upgrade
spec:
  clusterName: shop
