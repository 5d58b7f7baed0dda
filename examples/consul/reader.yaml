# The project `red` may read this one token, and not the bootstrap token beside it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: purser-red
  namespace: consul
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [consul-catalog-sync-acl-token]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: purser-red
  namespace: consul
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser-red }
subjects:
  - { kind: ServiceAccount, name: purser-red, namespace: argocd }
