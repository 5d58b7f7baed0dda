# Runs at every sync, after the accounts in rbac.yaml and reviewer.yaml exist.
apiVersion: batch/v1
kind: Job
metadata:
  name: consul-acl-init
  namespace: consul
  annotations:
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
    # A render by Purser would otherwise resolve -bootstrap-token=ref+..., and put the token in the pod's spec.
    purser/ignore: "true"
spec:
  backoffLimit: 2
  template:
    spec:
      serviceAccountName: consul-acl-init
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: acl-init
          image: purser # Yours; see docs/install.md
          args:
            - consul
            - acl-init
            - -resource-prefix=consul
            - -k8s-namespace=consul
            - -server-address=$(SERVERS)
            - -use-https
            - -consul-ca-cert=$(CONSUL_CA)
            - -consul-tls-server-name=server.dc1.consul
            - -create-sync-token
            - -allow-dns
            - -create-inject-auth-method
            - -inject-auth-method-host=$(KUBERNETES_URL)
            - -acl-binding-rule-selector=serviceaccount.namespace=="shop" and serviceaccount.name!="default"
          env:
            # A host name, or an auto-join string. provider=aws needs an AWS identity with ec2:DescribeInstances.
            - name: SERVERS
              value: provider=aws region=eu-west-1 tag_key=consul tag_value=server
            - name: CONSUL_CA
              value: /consul/ca/tls.crt
            # The API server, as the Consul servers reach it.
            - name: KUBERNETES_URL
              value: https://kubernetes.example:6443
          volumeMounts:
            - { name: ca, mountPath: /consul/ca, readOnly: true }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        - name: ca
          configMap: { name: consul-ca }
