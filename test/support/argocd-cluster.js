// What Argo CD and Purser need to find in Kubernetes and in Vault.
import { readFileSync } from 'node:fs';

const RBAC = 'rbac.authorization.k8s.io';

/** Installs Argo CD's objects and Purser's own account. Returns a kubeconfig for that account. */
export async function prepareCluster(kubernetes) {
  const labels = { 'app.kubernetes.io/part-of': 'argocd' };
  kubernetes.apply([
    ...['Application', 'ApplicationSet', 'AppProject'].map(schemalessCrd),
    ...['argocd', 'purser-state'].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })),
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'argocd-cm', namespace: 'argocd', labels } },
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'argocd-secret', namespace: 'argocd', labels },
      stringData: { 'server.secretkey': 'throwaway-server-key' },
    },
    serviceAccount('purser'),
    ...grant('purser', 'argocd', [
      { apiGroups: [''], resources: ['serviceaccounts/token'], verbs: ['create'] },
      {
        apiGroups: ['argoproj.io'],
        resources: ['applications', 'appprojects'],
        verbs: ['get', 'list', 'watch', 'patch'],
      },
    ]),
    ...grant('purser', 'purser-state', [{ apiGroups: [''], resources: ['secrets', 'configmaps'], verbs: ['*'] }]),
  ]);
  kubernetes.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);
  return kubernetes.kubeconfigFor({ token: await kubernetes.tokenOf('argocd', 'purser') }, 'argocd');
}

export async function prepareVault(vault, kubernetes) {
  await vault.api('POST', 'sys/auth/kubernetes', { type: 'kubernetes' });
  await vault.api('POST', 'auth/kubernetes/config', {
    kubernetes_host: kubernetes.server,
    kubernetes_ca_cert: readFileSync(kubernetes.caFile, 'utf8'),
    token_reviewer_jwt: kubernetes.adminToken,
    disable_local_ca_jwt: true,
  });
}

/** An AppProject, a namespace of the same name, and an identity that may read that namespace and `kv/NAME/*`. */
export async function addProject(kubernetes, vault, name, spec = {}) {
  const account = `purser-${name}`;
  kubernetes.apply([
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name } },
    {
      apiVersion: 'argoproj.io/v1alpha1',
      kind: 'AppProject',
      metadata: { name, namespace: 'argocd' },
      spec: {
        sourceRepos: ['*'],
        destinations: [{ server: 'https://kubernetes.default.svc', namespace: '*' }],
        clusterResourceWhitelist: [{ group: '*', kind: '*' }],
        ...spec,
      },
    },
    serviceAccount(account),
    ...grant(account, name, [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list'] }]),
  ]);
  await vault.policy(name, [`kv/data/${name}/*`]);
  await vault.api('POST', `auth/kubernetes/role/${name}`, {
    bound_service_account_names: [account],
    bound_service_account_namespaces: ['argocd'],
    audience: 'vault',
    token_policies: [name],
  });
}

function schemalessCrd(kind) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.argoproj.io` },
    spec: {
      group: 'argoproj.io',
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: 'v1alpha1', served: true, storage: true, schema }],
    },
  };
}

function serviceAccount(name) {
  return { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name, namespace: 'argocd' } };
}

function grant(account, namespace, rules) {
  const common = { apiVersion: `${RBAC}/v1`, metadata: { name: account, namespace } };
  return [
    { ...common, kind: 'Role', rules },
    {
      ...common,
      kind: 'RoleBinding',
      roleRef: { apiGroup: RBAC, kind: 'Role', name: account },
      subjects: [{ kind: 'ServiceAccount', name: account, namespace: 'argocd' }],
    },
  ];
}
