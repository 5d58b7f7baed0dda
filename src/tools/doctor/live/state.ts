// Whether Purser's own account can keep its state, and whether its containers have that account's token.

import { SERVICE_ACCOUNT_FOLDER } from '../../../access/kubernetes/connection.ts';
import { formatYaml } from '../../../lib/yaml/format.ts';
import { storeTypeNamed } from '../../../stores/registry.ts';
import type { Container } from './container.ts';
import type { Inspection } from './inspection.ts';
import { accountChartValue, accountName, ownAccounts, policyRule, roleYaml } from './rbac.ts';
import { generates, type SourceUsage } from './usage.ts';

const WHAT = 'that Purser may write its state';
const RENDER_VERBS = ['get', 'create', 'update'];
const IN_A_NAMESPACE = {
  text: "Keep the state in a namespace of its own. In Purser's chart, that is settings.state.namespace.",
  yaml: formatYaml({ state: { namespace: 'purser-state' } }),
};

export async function checkState(usages: SourceUsage[], inspection: Inspection): Promise<void> {
  const { findings, settings, installation } = inspection;
  const { directory, namespace } = settings?.state ?? {};
  if (directory) {
    for (const container of installation?.renderers ?? []) checkDirectory(directory, container, inspection);
    if (!installation?.renderers.length) {
      findings.notChecked(WHAT, `it is in the folder ${directory}, and Purser runs in no pod`, IN_A_NAMESPACE.text);
    }
  } else if (namespace) {
    await findings.attempt(`that the namespace ${namespace} exists`, () => checkNamespace(namespace, inspection));
    await findings.attempt(WHAT, () => checkRights(namespace, inspection));
  } else if (usages.some((usage) => generates(usage) || usage.stable)) {
    findings.report('state-unwritable', installation?.renderers[0]?.workload ?? findings.clusterAddress, {
      message: 'the settings name no place for the state',
      severity: usages.some(generates) ? 'error' : 'warning',
      fix: IN_A_NAMESPACE,
    });
  }
}

async function checkNamespace(name: string, { cluster, findings }: Inspection): Promise<void> {
  const namespace = await cluster.read('Namespace', undefined, name);
  if (namespace && !namespace.metadata?.deletionTimestamp) return;
  findings.report('state-unwritable', `Namespace/${name}`, {
    message: `the namespace for the state ${namespace ? 'is being deleted' : 'does not exist'}`,
    fix: {
      text: "Create it, and import a backup if it held state. In Purser's chart, set createStateNamespace: true.",
      yaml: formatYaml({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }),
    },
  });
}

async function checkRights(namespace: string, inspection: Inspection): Promise<void> {
  const watchers = inspection.installation?.watchers.map(({ account }) => accountName(account)) ?? [];
  for (const account of ownAccounts(inspection)) {
    const needed = [...RENDER_VERBS, ...(watchers.includes(accountName(account)) ? ['list', 'watch', 'delete'] : [])];
    const missing: string[] = [];
    for (const verb of needed) {
      if (!(await inspection.cluster.allows(account, { verb, resource: 'secrets', namespace }))) missing.push(verb);
    }
    if (missing.length === 0) continue;
    const rule = policyRule('', ['secrets'], [...new Set([...needed, 'list', 'delete'])]);
    inspection.findings.report('state-unwritable', `Namespace/${namespace}`, {
      message: `Purser's account ${accountName(account)} may not ${missing.join(', ')} Secrets here`,
      fix: {
        text: `Grant that. Purser's chart does, given settings.state.namespace: ${namespace} and ${accountChartValue(inspection)}.`,
        yaml: roleYaml('purser-state', namespace, [rule], [account]),
      },
    });
  }
}

function checkDirectory(directory: string, container: Container, { findings, hasOwnSettings }: Inspection): void {
  const { mount, volume } = container.mountAt(directory) ?? {};
  const what = `the folder ${directory} of the container ${container.name}`;
  const isReadOnly = mount
    ? mount.readOnly || volume?.configMap || volume?.secret || volume?.projected
    : container.spec.securityContext?.readOnlyRootFilesystem;
  // In the caller's own file, a relative path has become one on this machine.
  if ((mount || !hasOwnSettings) && (isReadOnly || !mount || volume?.emptyDir)) {
    const message = `the state is in ${what}, which ${isReadOnly ? 'is read-only' : 'is lost with the pod'}`;
    findings.report('state-unwritable', container.workload, { message, fix: IN_A_NAMESPACE });
  } else {
    findings.notChecked(WHAT, `it is in ${what}`, IN_A_NAMESPACE.text, container.workload);
  }
}

/** Argo CD's repo-server mounts no token unless it is told to. */
export async function checkTokenMounted({ installation, settings, cluster, findings }: Inspection): Promise<void> {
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
      (await cluster.read('ServiceAccount', namespace, name))?.automountServiceAccountToken;
    if (mounts !== false) continue;
    findings.report('no-account-token', container.workload, {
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
