apiVersion: v1
kind: Secret
metadata:
  name: shop
stringData:
  password: ref+awssecrets://shop/db#/password
  token: ref+awsssm://shop/token
