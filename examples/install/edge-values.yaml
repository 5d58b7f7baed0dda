destination: { enabled: true }
projects:
  red: { namespaces: [red], createNamespaces: true }
