apiVersion: v1
kind: Secret
metadata:
  name: shop
stringData:
  password: ref+vault://kv/red/shop#/password
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  annotations:
    purser/on-change: restart
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      containers:
        - name: shop
          image: registry.example/shop:1.0.0
          envFrom:
            - secretRef: { name: shop }
