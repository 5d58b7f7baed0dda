# kubectl -n argocd patch deployment argocd-repo-server --patch-file repo-server-patch.yaml
# The gateway takes over the port 8081, so Argo CD's Service, NetworkPolicy and clients stay as they are.
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 70
      containers:
        - name: argocd-repo-server
          args: [/usr/local/bin/argocd-repo-server, --address=127.0.0.1, --port=8091]
        - name: purser-gateway
          image: YOUR-IMAGE
          command: [purser, gateway]
          args:
            - --listen=0.0.0.0:8081
            - --upstream=127.0.0.1:8091
            - --metrics-listen=0.0.0.0:8085
            - --network-is-restricted
            - --config=/etc/purser/settings.yaml
          livenessProbe:
            httpGet: { path: /healthz, port: 8085 }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: 8085 }
            timeoutSeconds: 5
          securityContext:
            runAsNonRoot: true
            runAsUser: 999
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: purser-gateway-settings, mountPath: /etc/purser }
            - { name: purser-gateway-tmp, mountPath: /tmp }
            - { name: purser-gateway-account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount }
      volumes:
        - name: purser-gateway-settings
          configMap: { name: purser }
        - name: purser-gateway-tmp
          emptyDir: { medium: Memory }
        # Only the gateway gets the pod's token. The repo-server, which runs the repositories' templates, has none.
        - name: purser-gateway-account
          projected:
            sources:
              - serviceAccountToken: { path: token }
              - configMap:
                  name: kube-root-ca.crt
                  items: [{ key: ca.crt, path: ca.crt }]
              - downwardAPI:
                  items: [{ path: namespace, fieldRef: { fieldPath: metadata.namespace } }]
