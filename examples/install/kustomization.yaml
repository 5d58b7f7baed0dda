apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argocd
resources:
  - https://raw.githubusercontent.com/argoproj/argo-cd/v3.5.1/manifests/install.yaml
components:
  - ../../deploy/kustomize/gateway
images:
  - { name: purser, newName: registry.example/purser, newTag: 0.1.0 }
