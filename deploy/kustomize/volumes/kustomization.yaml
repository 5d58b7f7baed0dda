# What the plugin and the gateway share. Each of them includes this.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: Deployment, name: argocd-repo-server }
    path: repo-server.yaml
