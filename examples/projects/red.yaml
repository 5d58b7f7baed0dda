# The identity of the Argo CD project `red`. Apply it in each cluster that the project reads from.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: purser-red
  namespace: argocd
automountServiceAccountToken: false
---
# Purser may act as this account. Keep resourceNames: without it, Purser could act as Argo CD itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: purser-red-token
  namespace: argocd
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [purser-red]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: purser-red-token
  namespace: argocd
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser-red-token }
subjects:
  - { kind: ServiceAccount, name: argocd-repo-server, namespace: argocd }
  - { kind: ServiceAccount, name: purser-watch, namespace: argocd }
---
apiVersion: v1
kind: Namespace
metadata:
  name: red
---
# What the project may read. With list and watch, `purser watch` sees a change at once; with get alone, it polls.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: purser-red
  namespace: red
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: purser-red
  namespace: red
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser-red }
subjects:
  - { kind: ServiceAccount, name: purser-red, namespace: argocd }
