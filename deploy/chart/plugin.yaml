# Mount this at /home/argocd/cmp-server/config/plugin.yaml in the sidecar.
# It has no discovery rule on purpose. When a sidecar is down, discovery falls back to native rendering and deploys
# the references as text; an Application that names the plugin fails instead.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: purser
spec:
  generate:
    command: [purser, plugin, generate]
  parameters:
    dynamic:
      command: [purser, plugin, parameters]
