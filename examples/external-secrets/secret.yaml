apiVersion: v1
kind: Secret
metadata:
  name: shop
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
stringData:
  host: db.shop.svc
  url: postgres://shop:ref+vault://kv/shop#/password+@db.shop.svc
