# Written by something other than Argo CD, such as Terraform.
apiVersion: v1
kind: Secret
metadata:
  name: reporting-api
  namespace: red
stringData:
  token: example-api-token
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cloud
  namespace: red
data:
  values.yaml: |
    serviceAccount:
      roleArn: arn:aws:iam::111111111111:role/reporter
