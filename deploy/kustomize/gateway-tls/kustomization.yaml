# List this right after `gateway` where Argo CD's components verify the repo-server's certificate.
# The gateway then shows the one in the Secret argocd-repo-server-tls.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: Deployment, name: argocd-repo-server }
    patch: |
      - { op: test, path: /spec/template/spec/containers/1/name, value: purser-gateway }
      - { op: add, path: /spec/template/spec/containers/1/args/-, value: --tls-cert=/etc/purser-tls/tls.crt }
      - { op: add, path: /spec/template/spec/containers/1/args/-, value: --tls-key=/etc/purser-tls/tls.key }
