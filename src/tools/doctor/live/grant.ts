import { createHash } from 'node:crypto';
import type { ServiceAccount } from '../../../access/projects/project.ts';
import { formatYaml } from '../../../lib/yaml/format.ts';
import type { ValueMap } from '../../../lib/yaml/value.ts';

const RBAC = 'rbac.authorization.k8s.io';

export type Rule = { apiGroups: string[]; resources: string[]; resourceNames?: string[]; verbs: string[] };

/** A Role and its binding. Their name follows their content, so that applying them replaces no other grant. */
export function grantYaml(stem: string, namespace: string, rules: Rule[], accounts: ServiceAccount[]): string {
  const name = `${stem}-${createHash('sha256')
    .update(JSON.stringify([rules, accounts]))
    .digest('hex')
    .slice(0, 6)}`;
  const head = (kind: string): ValueMap => ({ apiVersion: `${RBAC}/v1`, kind, metadata: { name, namespace } });
  const subjects = accounts.map((account) => ({ kind: 'ServiceAccount', ...account }));
  const binding = { ...head('RoleBinding'), roleRef: { apiGroup: RBAC, kind: 'Role', name }, subjects };
  return `${formatYaml({ ...head('Role'), rules })}---\n${formatYaml(binding)}`;
}
