# Adds only Purser's plugin to Argo CD's repo-server. The component `gateway` does not need it. See docs/install.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../volumes]
patches:
  - target: { kind: Deployment, name: argocd-repo-server }
    path: repo-server.yaml
