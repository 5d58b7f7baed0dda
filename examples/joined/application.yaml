apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: hub
  namespace: argocd
spec:
  project: red
  destination:
    name: in-cluster
    namespace: red
  sources:
    - repoURL: https://hub.jupyter.org/helm-chart/
      chart: jupyterhub
      targetRevision: 4.*
      helm:
        valueFiles:
          - $values/hub.yaml
        parameters:
          - name: purser.stable
            value: "true"
    - repoURL: https://git.example/red/values.git
      targetRevision: main
      ref: values
