apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: reporter
  namespace: argocd
spec:
  project: red
  destination:
    name: in-cluster
    namespace: red
  source:
    repoURL: https://git.example/red/apps.git
    path: chart
    plugin:
      name: purser
      parameters:
        - name: valueFiles
          array:
            - ref+k8s://v1/ConfigMap/./cloud/values.yaml?cluster=destination
        - name: parameters
          map:
            apiToken: ref+k8s://v1/Secret/./reporting-api/token
