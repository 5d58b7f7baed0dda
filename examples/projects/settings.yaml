tenancy:
  mode: projects
  serviceAccount: argocd/purser-{project}
stores:
  k8s: { type: kubernetes }
  vault:
    type: vault
    address: https://vault.example:8200
    auth: { method: kubernetes, role: "{project}", audience: vault }
  sops:
    type: sops
    ageKeyFile: keys/{project}.txt
state: { namespace: purser-state }
