# Deploys acl-init/, and makes its namespace. The project must allow a ClusterRole and its binding.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: consul-acl-init
  namespace: argocd
spec:
  project: default
  destination:
    name: in-cluster
    namespace: consul
  source:
    repoURL: https://git.example/platform/consul.git
    path: acl-init
  syncPolicy:
    syncOptions: [CreateNamespace=true]
