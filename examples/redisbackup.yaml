# Takes one backup now. The RedisCluster must have `spec.backup`.
apiVersion: cache.larder.dev/v1
kind: RedisBackup
metadata:
  name: shop-before-upgrade
spec:
  clusterName: shop
