# Installs Larder through OLM, and keeps it at the head of the stable channel. Put in your catalog's address.
apiVersion: v1
kind: Namespace
metadata:
  name: larder-system
---
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata: {name: larder, namespace: larder-system}
spec: {}
---
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: larder, namespace: larder-system}
spec:
  sourceType: grpc
  image: registry.example.com/team/larder-catalog:current
  grpcPodConfig: {securityContextConfig: restricted}
  updateStrategy:
    registryPoll: {interval: 30m}
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: larder, namespace: larder-system}
spec:
  name: larder
  channel: stable
  source: larder
  sourceNamespace: larder-system
