# First: vault kv put kv/shop/db username=shop password=...
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop
  namespace: argocd
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: shop
  source:
    repoURL: https://git.example.com/platform/apps.git
    targetRevision: main
    path: examples/helm-vault/chart
    plugin:
      name: purser
      parameters:
        - name: valueFiles
          array: [prod.yaml]
