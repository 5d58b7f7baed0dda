# The Job gets a new name at each revision, and the password stays.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop
  namespace: argocd
spec:
  project: red
  destination: { name: in-cluster, namespace: red }
  source:
    repoURL: https://git.example/red/shop.git
    path: examples/fresh/chart
    plugin:
      name: purser
      parameters:
        - name: fresh
          array: [templates/migrate-job.yaml]
