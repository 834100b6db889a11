architecture: high-availability
replicaCount: 4
auth: {enabled: true, existingPasswordSecret: pages, username: admin}
extraEnvVars:
  - {name: MEMCACHED_CACHE_SIZE, value: "2048"}
  - {name: BITNAMI_DEBUG, value: "true"}
args: [/run.sh, -I 2m, -c4096, --threads=6, -o, "idle_timeout=60,ext_path=/cache/file:4G", -vv, -p, "11300"]
