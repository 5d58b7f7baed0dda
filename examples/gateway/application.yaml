apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop
  namespace: argocd
spec:
  project: red
  destination:
    name: in-cluster
    namespace: red
  sources:
    - repoURL: https://charts.example
      chart: shop
      targetRevision: 1.0.0
      helm:
        valueFiles:
          - $values/prod.yaml
          - ref+k8s://v1/ConfigMap/./cluster/values.yaml
        parameters:
          - name: apiToken
            value: ref+k8s://v1/Secret/./payments/token
    - repoURL: https://git.example/red/values.git
      ref: values
