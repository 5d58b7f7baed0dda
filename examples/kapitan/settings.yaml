tenancy: { mode: single }
stores:
  vault:
    type: vault
    address: https://vault.acme.example
    caDirectory: /etc/ssl/certs
    auth: { method: tokenFile, tokenFile: /home/argocd/.vault-token }
state: { namespace: purser-state }
argocd: { namespace: syn }
