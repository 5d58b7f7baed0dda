# Apply after repo-server-patch.yaml, where the Secret argocd-repo-server-mtls exists (Argo CD 3.5 or later).
# That Secret makes the repo-server ask for a client certificate too, so the gateway shows the clients' shared one.
spec:
  template:
    spec:
      containers:
        - name: purser-gateway
          args:
            - --listen=0.0.0.0:8081
            - --upstream=127.0.0.1:8091
            - --metrics-listen=0.0.0.0:8085
            - --client-ca=/etc/purser-mtls/client-ca.crt
            - --upstream-cert=/etc/purser-mtls/client.crt
            - --upstream-key=/etc/purser-mtls/client.key
            - --config=/etc/purser/settings.yaml
          volumeMounts:
            - { name: purser-gateway-mtls, mountPath: /etc/purser-mtls }
      volumes:
        # Argo CD's own volume of this Secret holds only the CA.
        - name: purser-gateway-mtls
          secret: { secretName: argocd-repo-server-mtls }
