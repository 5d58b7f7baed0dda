// The ServiceAccounts that Purser runs as, and the YAML that gives an account a right which it lacks.

import { createHash } from 'node:crypto';
import type { ServiceAccount } from '../../../access/projects/project.ts';
import { formatYaml } from '../../../lib/yaml/format.ts';
import type { ValueMap } from '../../../lib/yaml/value.ts';
import type { Inspection } from './inspection.ts';

const RBAC = 'rbac.authorization.k8s.io';

type PolicyRule = { apiGroups: string[]; resources: string[]; resourceNames?: string[]; verbs: string[] };

/** Without `resourceNames`, it covers every object of those resources. */
export function policyRule(group: string, resources: string[], verbs: string[], resourceNames?: string[]): PolicyRule {
  return { apiGroups: [group], resources, ...(resourceNames && { resourceNames }), verbs };
}

/** A Role and its binding. Their name follows their content, so that applying them replaces no other grant. */
export function roleYaml(stem: string, namespace: string, rules: PolicyRule[], accounts: ServiceAccount[]): string {
  const hash = createHash('sha256').update(JSON.stringify([rules, accounts]));
  const name = `${stem}-${hash.digest('hex').slice(0, 6)}`;
  const head = (kind: string): ValueMap => ({ apiVersion: `${RBAC}/v1`, kind, metadata: { name, namespace } });
  const subjects = accounts.map((account) => ({ kind: 'ServiceAccount', ...account }));
  const binding = { ...head('RoleBinding'), roleRef: { apiGroup: RBAC, kind: 'Role', name }, subjects };
  return `${formatYaml({ ...head('Role'), rules })}---\n${formatYaml(binding)}`;
}

/** The accounts under which Purser renders, or would once it is installed as a sidecar. */
export function rendererAccounts({ installation, argoNamespace }: Inspection): ServiceAccount[] {
  if (!installation) return [{ namespace: argoNamespace, name: 'argocd-repo-server' }];
  const { renderers, repoServers } = installation;
  return distinctAccounts((renderers.length > 0 ? renderers : repoServers).map(({ account }) => account));
}

/** Those, and the account of `purser watch`. */
export function ownAccounts(inspection: Inspection): ServiceAccount[] {
  const watchers = inspection.installation?.watchers.map(({ account }) => account) ?? [];
  return distinctAccounts([...rendererAccounts(inspection), ...watchers]);
}

/** The value of Purser's chart that gives the renderers their rights. */
export function accountChartValue(inspection: Inspection): string {
  return `repoServerAccount: ${rendererAccounts(inspection)[0]?.name}`;
}

export function accountName({ namespace, name }: ServiceAccount): string {
  return `${namespace}/${name}`;
}

function distinctAccounts(accounts: ServiceAccount[]): ServiceAccount[] {
  return [...new Map(accounts.map((account) => [accountName(account), account])).values()];
}
