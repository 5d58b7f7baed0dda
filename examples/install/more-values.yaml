# Additions to purser-values.yaml: a second project, and a destination cluster.
projects:
  blue:
    namespaces: [blue] # every Secret and ConfigMap there
    reads: # optional: anything else, also for a chart's lookup
      - { namespace: default, resources: [configmaps], names: [cloud] }
settings:
  clusters:
    - { name: edge, server: "https://edge.example:6443", kubeconfig: /etc/purser-files/edge.yaml }
