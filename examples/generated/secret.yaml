# purser render examples/generated
apiVersion: v1
kind: Secret
metadata:
  name: shop-db
stringData:
  password: ref+generated://db?length=24
  url: postgres://shop:ref+generated://db+@db/shop
