# Adds Purser's gateway to Argo CD's repo-server. See docs/install.md.
# It takes over the port 8081, so the Service, the NetworkPolicy and every client stay as they are.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../volumes]
patches:
  - target: { kind: Deployment, name: argocd-repo-server }
    path: repo-server.yaml
  - target: { kind: Deployment, name: argocd-repo-server }
    patch: |
      - { op: test, path: /spec/template/spec/containers/0/name, value: argocd-repo-server }
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: --address=127.0.0.1 }
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: --port=8091 }
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: --plugin-use-manifest-generate-paths }
replacements:
  - source:
      {
        kind: Deployment,
        name: argocd-repo-server,
        fieldPath: "spec.template.spec.containers.[name=argocd-repo-server].image",
      }
    targets:
      - select: { kind: Deployment, name: argocd-repo-server }
        fieldPaths: ["spec.template.spec.initContainers.[name=purser-copy-helm].image"]
