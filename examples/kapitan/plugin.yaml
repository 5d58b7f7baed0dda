# The name stays, so that the catalog's Applications need no change.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: kapitan
spec:
  generate:
    command: [purser, refs, --reveal, --refs-path, ../../refs/, --file, ./]
