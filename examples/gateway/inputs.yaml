# Written by something other than Argo CD, such as Terraform.
apiVersion: v1
kind: Secret
metadata:
  name: payments
  namespace: red
stringData:
  token: example-payments-token
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster
  namespace: red
data:
  values.yaml: |
    regions: [north, south]
