# Only for `argocd.useClusterSecrets`. RBAC cannot select by label, so this opens every Secret of Argo CD to Purser.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: purser-cluster-secrets
  namespace: argocd
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: purser-cluster-secrets
  namespace: argocd
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser-cluster-secrets }
subjects:
  - { kind: ServiceAccount, name: argocd-repo-server, namespace: argocd }
  - { kind: ServiceAccount, name: purser-watch, namespace: argocd }
