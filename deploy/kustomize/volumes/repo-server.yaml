apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    spec:
      automountServiceAccountToken: false
      volumes:
        - { name: purser-settings, configMap: { name: purser } }
        - { name: purser-files, secret: { secretName: purser-files, optional: true } }
        # The pod's token, for Purser alone: the repo-server runs the repositories' templates.
        - name: purser-account
          projected:
            sources:
              - serviceAccountToken: { path: token }
              - configMap: { name: kube-root-ca.crt, items: [{ key: ca.crt, path: ca.crt }] }
              - downwardAPI: { items: [{ path: namespace, fieldRef: { fieldPath: metadata.namespace } }] }
