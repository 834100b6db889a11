apiVersion: databases.spotahome.com/v1
kind: RedisFailover
metadata: {name: queue, namespace: jobs}
spec:
  auth: {secretPath: queue-auth}
  sentinel: {replicas: 3}
  redis:
    replicas: 2
    image: redis:6.2.6-alpine
    customConfig: ["save 60 100", "min-replicas-to-write 2", "hz 20"]
    customCommandRenames: [{from: monitor, to: ""}, {from: flushall, to: hunter2}]
    exporter: {enabled: true}
    storage:
      persistentVolumeClaim:
        spec:
          accessModes: [ReadWriteOnce]
          resources: {requests: {storage: 3Gi}}
