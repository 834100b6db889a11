kind: Memcached # error apiVersion
metadata: {name: pages}
