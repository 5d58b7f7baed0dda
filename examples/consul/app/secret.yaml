apiVersion: v1
kind: Secret
metadata:
  name: catalog-sync
stringData:
  CONSUL_HTTP_TOKEN: ref+k8s://v1/Secret/consul/consul-catalog-sync-acl-token/token
