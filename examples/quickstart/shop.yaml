apiVersion: v1
kind: Secret
metadata:
  name: shop-db
stringData:
  password: ref+sops://secrets.enc.yaml#/db/password
  # A plus sign ends a reference that text follows.
  address: ref+sops://secrets.enc.yaml#/db/user+@db.shop.svc:ref+sops://secrets.enc.yaml#/db/port
---
apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  ports:
    - port: ref+sops://secrets.enc.yaml#/db/port
