# The settings that examples/projects/settings.yaml does without: SOPS, another cluster, and chart repositories.
tenancy:
  mode: single
stores:
  sops: { type: sops, ageKeyFile: /etc/purser/age.txt }
clusters:
  - { name: edge, server: "https://edge.example:6443", kubeconfig: clusters/edge.yaml }
helm:
  repositories:
    - name: ours # for `repository: "@ours"`
      url: https://charts.example.com/stable
      username: reader
      passwordFile: /var/run/purser/charts-password
      caFile: /var/run/purser/ca.pem
    - url: oci://registry.example.com/team
      username: reader
      passwordFile: /var/run/purser/registry-password
allowRemote:
  - https://git.example.com/platform
