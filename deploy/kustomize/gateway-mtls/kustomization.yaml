# List this right after `gateway` where the Secret argocd-repo-server-mtls exists (Argo CD 3.5 or later).
# The gateway then asks for a client certificate, and shows the clients' shared one to the repo-server.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: Deployment, name: argocd-repo-server }
    patch: |
      - { op: test, path: /spec/template/spec/containers/1/args/0, value: --network-is-restricted }
      - { op: replace, path: /spec/template/spec/containers/1/args/0, value: --client-ca=/etc/purser-mtls/client-ca.crt }
      - { op: add, path: /spec/template/spec/containers/1/args/-, value: --upstream-cert=/etc/purser-mtls/client.crt }
      - { op: add, path: /spec/template/spec/containers/1/args/-, value: --upstream-key=/etc/purser-mtls/client.key }
      - op: add
        path: /spec/template/spec/containers/1/volumeMounts/-
        value: { name: purser-mtls, mountPath: /etc/purser-mtls, readOnly: true }
      # Argo CD's own volume of this Secret holds only the CA.
      - op: add
        path: /spec/template/spec/volumes/-
        value: { name: purser-mtls, secret: { secretName: argocd-repo-server-mtls } }
