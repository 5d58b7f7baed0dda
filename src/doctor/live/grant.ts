import type { ServiceAccount } from '../../tenancy/project.ts';
import { formatYaml } from '../../yaml/format.ts';
import type { ValueMap } from '../../yaml/value.ts';

const RBAC = 'rbac.authorization.k8s.io';

export type Rule = { apiGroups: string[]; resources: string[]; resourceNames?: string[]; verbs: string[] };

/** A Role and its binding, ready for `kubectl apply`. */
export function grantYaml(name: string, namespace: string, rules: Rule[], accounts: ServiceAccount[]): string {
  const head = (kind: string): ValueMap => ({ apiVersion: `${RBAC}/v1`, kind, metadata: { name, namespace } });
  const subjects = accounts.map((account) => ({ kind: 'ServiceAccount', ...account }));
  return joinYaml([
    { ...head('Role'), rules },
    { ...head('RoleBinding'), roleRef: { apiGroup: RBAC, kind: 'Role', name }, subjects },
  ]);
}

export function joinYaml(documents: (ValueMap | string)[]): string {
  return documents.map((each) => (typeof each === 'string' ? each : formatYaml(each))).join('---\n');
}

/** The first few of `names`, for a message. */
export function some(names: Iterable<string>): string {
  const all = [...new Set(names)];
  return all.length > 4 ? `${all.slice(0, 3).join(', ')} and ${all.length - 3} more` : all.join(', ');
}
