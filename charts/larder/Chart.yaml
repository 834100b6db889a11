apiVersion: v2
name: larder
description: A Kubernetes operator for Valkey, Redis and Memcached that keeps your data
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [valkey, redis, memcached, cache, operator]
annotations:
  artifacthub.io/license: Apache-2.0
