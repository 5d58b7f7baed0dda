// Whether Purser's own account can keep its state.

import { SERVICE_ACCOUNT_FOLDER } from '../../../access/kubernetes/connection.ts';
import { formatYaml } from '../../../lib/yaml/format.ts';
import { textAt, valueAt } from '../../../lib/yaml/value.ts';
import { storeTypeNamed } from '../../../stores/registry.ts';
import type { Container } from './container.ts';
import { grantYaml } from './grant.ts';
import { accountName, accountValue, ownAccounts, type Scene } from './scene.ts';
import { generates, type Use } from './uses.ts';

const WHAT = 'that Purser may write its state';
const RENDER_VERBS = ['get', 'create', 'update'];
const IN_A_NAMESPACE = {
  text: "Keep the state in a namespace of its own. In Purser's chart, that is settings.state.namespace.",
  yaml: formatYaml({ state: { namespace: 'purser-state' } }),
};

export async function checkState(uses: Use[], scene: Scene): Promise<void> {
  const { notebook, settings, installation } = scene;
  const { directory, namespace } = settings?.state ?? {};
  if (directory) {
    for (const container of installation?.renderers ?? []) checkDirectory(directory, container, scene);
    if (!installation?.renderers.length) {
      notebook.notChecked(WHAT, `it is in the folder ${directory}, and Purser runs in no pod`, IN_A_NAMESPACE.text);
    }
  } else if (namespace) {
    await notebook.attempt(`that the namespace ${namespace} exists`, () => checkNamespace(namespace, scene));
    await notebook.attempt(WHAT, () => checkRights(namespace, scene));
  } else {
    if (!uses.some((use) => generates(use) || use.stable)) return;
    notebook.note('state-unwritable', installation?.renderers[0]?.workload ?? notebook.cluster, {
      message: 'the settings name no place for the state',
      severity: uses.some(generates) ? 'error' : 'warning',
      fix: IN_A_NAMESPACE,
    });
  }
}

async function checkNamespace(name: string, { cluster, notebook }: Scene): Promise<void> {
  const namespace = await cluster.get('Namespace', undefined, name);
  if (namespace && !textAt(namespace, 'metadata', 'deletionTimestamp')) return;
  notebook.note('state-unwritable', `Namespace/${name}`, {
    message: `the namespace for the state ${namespace ? 'is being deleted' : 'does not exist'}`,
    fix: {
      text: "Create it, and import a backup if it held state. In Purser's chart, set createStateNamespace: true.",
      yaml: formatYaml({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }),
    },
  });
}

async function checkRights(namespace: string, scene: Scene): Promise<void> {
  const watchers = scene.installation?.watchers.map(({ account }) => accountName(account)) ?? [];
  for (const account of ownAccounts(scene)) {
    const needed = [...RENDER_VERBS, ...(watchers.includes(accountName(account)) ? ['list', 'watch', 'delete'] : [])];
    const missing: string[] = [];
    for (const verb of needed) {
      if (!(await scene.cluster.allows(account, { verb, resource: 'secrets', namespace }))) missing.push(verb);
    }
    if (missing.length === 0) continue;
    const rule = { apiGroups: [''], resources: ['secrets'], verbs: [...new Set([...needed, 'list', 'delete'])] };
    scene.notebook.note('state-unwritable', `Namespace/${namespace}`, {
      message: `Purser's account ${accountName(account)} may not ${missing.join(', ')} Secrets here`,
      fix: {
        text: `Grant that. Purser's chart does, given settings.state.namespace: ${namespace} and ${accountValue(scene)}.`,
        yaml: grantYaml('purser-state', namespace, [rule], [account]),
      },
    });
  }
}

function checkDirectory(directory: string, container: Container, { notebook, hasOwnSettings }: Scene): void {
  const { mount, volume } = container.mountAt(directory) ?? {};
  const what = `the folder ${directory} of the container ${container.name}`;
  const isReadOnly = mount
    ? valueAt(mount, 'readOnly') || ['configMap', 'secret', 'projected'].some((type) => valueAt(volume, type))
    : valueAt(container.spec, 'securityContext', 'readOnlyRootFilesystem');
  // In the caller's own file, a relative path has become one on this machine.
  if ((mount || !hasOwnSettings) && (isReadOnly || !mount || valueAt(volume, 'emptyDir'))) {
    const message = `the state is in ${what}, which ${isReadOnly ? 'is read-only' : 'is lost with the pod'}`;
    notebook.note('state-unwritable', container.workload, { message, fix: IN_A_NAMESPACE });
  } else {
    notebook.notChecked(WHAT, `it is in ${what}`, IN_A_NAMESPACE.text, container.workload);
  }
}

/** Argo CD's repo-server mounts no token unless it is told to. */
export async function checkTokenMounted({ installation, settings, cluster, notebook }: Scene): Promise<void> {
  const stores = Object.values(settings?.stores ?? {});
  const isNeeded =
    settings?.tenancy?.mode === 'projects' ||
    (settings?.state?.namespace && !settings.state.directory) ||
    stores.some(({ type }) => storeTypeNamed(type)?.objects);
  if (!isNeeded) return;

  for (const container of installation?.renderers ?? []) {
    if (container.mountAt(`${SERVICE_ACCOUNT_FOLDER}/token`) || (await container.variable('KUBECONFIG'))) continue;
    const { namespace, name } = container.account;
    const mounts =
      container.pod.automountServiceAccountToken ??
      (await cluster.get('ServiceAccount', namespace, name))?.automountServiceAccountToken;
    if (mounts !== false) continue;
    notebook.note('no-account-token', container.workload, {
      message: `the container ${container.name} has no ServiceAccount token`,
      fix: {
        text: 'Mount the projected volume purser-account, as deploy/kustomize and deploy/argo-cd-values (repoServer.volumes) do.',
        yaml: formatYaml({
          volumeMounts: [{ name: 'purser-account', mountPath: SERVICE_ACCOUNT_FOLDER, readOnly: true }],
        }),
      },
    });
  }
}
