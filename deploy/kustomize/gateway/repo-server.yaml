apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    spec:
      # The gateway gives running calls 60 seconds.
      terminationGracePeriodSeconds: 70
      containers:
        # Named here so that it stays the first container.
        - name: argocd-repo-server
        - name: purser-gateway
          image: purser
          command: [purser, gateway]
          args:
            - --network-is-restricted
            - --listen=0.0.0.0:8081
            - --upstream=127.0.0.1:8091
            - --metrics-listen=0.0.0.0:8085
          env:
            - { name: PURSER_CONFIG, value: /etc/purser/settings.yaml }
            - name: ARGOCD_GRPC_MAX_SIZE_MB
              valueFrom:
                configMapKeyRef: { name: argocd-cmd-params-cm, key: reposerver.grpc.max.size, optional: true }
            - name: ARGOCD_GIT_MODULES_ENABLED
              valueFrom:
                configMapKeyRef: { name: argocd-cmd-params-cm, key: reposerver.enable.git.submodule, optional: true }
          ports:
            - { name: purser-metrics, containerPort: 8085 }
          livenessProbe:
            httpGet: { path: /healthz, port: 8085 }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: 8085 }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 50m, memory: 192Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: purser-settings, mountPath: /etc/purser, readOnly: true }
            - { name: purser-files, mountPath: /etc/purser-files, readOnly: true }
            - { name: purser-account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true }
            - { name: argocd-repo-server-tls, mountPath: /etc/purser-tls, readOnly: true }
            - { name: purser-gateway-tmp, mountPath: /tmp }
      volumes:
        - { name: purser-gateway-tmp, emptyDir: { medium: Memory } }
