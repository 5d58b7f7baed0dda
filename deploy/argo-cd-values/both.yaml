# Values for the community argo-cd chart that add Purser's plugin and gateway. Set purser.image too. See docs/install.md.
# Helm replaces lists: if your own values have one of the lists below, join the two in one file, and pass only that.
repoServer:
  automountServiceAccountToken: false
  # The gateway takes over the repo-server's port, so the Service, the NetworkPolicy and every client stay as they are.
  extraArgs: [--address=127.0.0.1, --port=8091]
  networkPolicy: { create: true }
  terminationGracePeriodSeconds: 70
  extraContainers:
    - name: purser
      image: '{{ (.Values.purser).image | required "Set purser.image" }}'
      # The plugin server does not reap the processes that a cancelled render leaves.
      command: [tini, --, /var/run/argocd/argocd-cmp-server]
      env:
        - { name: ARGOCD_CMP_WORKDIR, value: /repositories }
        - { name: PURSER_CONFIG, value: /etc/purser/settings.yaml }
        - name: ARGOCD_GRPC_MAX_SIZE_MB
          valueFrom:
            configMapKeyRef: { name: argocd-cmd-params-cm, key: reposerver.grpc.max.size, optional: true }
      readinessProbe:
        exec: { command: [test, -S, /home/argocd/cmp-server/plugins/purser.sock] }
        timeoutSeconds: 5
      resources:
        requests: { cpu: 50m, memory: 128Mi }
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
        - { name: purser-settings, mountPath: /home/argocd/cmp-server/config/plugin.yaml, subPath: plugin.yaml }
        - { name: plugins, mountPath: /home/argocd/cmp-server/plugins }
        - { name: var-files, mountPath: /var/run/argocd }
        - { name: purser-repositories, mountPath: /repositories }
        - { name: purser-plugin-tmp, mountPath: /tmp }
    - name: purser-gateway
      image: '{{ (.Values.purser).image | required "Set purser.image" }}'
      command: [purser, gateway]
      args:
        # Whoever reaches the port can name any project. If something else guards it, write only the flag.
        - >-
          {{ if .Values.repoServer.hostNetwork }}{{ fail `No NetworkPolicy guards Purser with hostNetwork` }}{{ else
          if not (or .Values.repoServer.networkPolicy.create .Values.global.networkPolicy.create) }}{{
          fail `Purser needs repoServer.networkPolicy.create` }}{{ end }}--network-is-restricted
        - --listen=0.0.0.0:{{ .Values.repoServer.containerPorts.server }}
        - --upstream=127.0.0.1:8091
        - --metrics-listen=0.0.0.0:8085
        # Where clients verify the certificate, as with repoServer.certificateSecret:
        # - --tls-cert=/etc/purser-tls/tls.crt
        # - --tls-key=/etc/purser-tls/tls.key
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
    # Each render unpacks a whole repository. Only /tmp holds secrets, and so only it is in memory.
    - { name: purser-repositories, emptyDir: {} }
    - { name: purser-plugin-tmp, emptyDir: { medium: Memory } }
    - { name: purser-gateway-tmp, emptyDir: { medium: Memory } }
    - { name: purser-settings, configMap: { name: purser } }
    - { name: purser-files, secret: { secretName: purser-files, optional: true } }
    # The pod's token, for Purser alone: the repo-server runs the repositories' templates.
    - name: purser-account
      projected:
        sources:
          - serviceAccountToken: { path: token }
          - configMap: { name: kube-root-ca.crt, items: [{ key: ca.crt, path: ca.crt }] }
          - downwardAPI: { items: [{ path: namespace, fieldRef: { fieldPath: metadata.namespace } }] }
