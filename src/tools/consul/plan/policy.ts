import { listAt, textAt, type ValueMap } from '../../../lib/yaml/value.ts';
import { descriptionOf, isOurs, MARK } from '../names.ts';
import type { Policy } from '../policies.ts';
import { conflict, HOW_TO_HAND_OVER, isFromConsulK8s } from './foreign.ts';
import { type Finding, notice, put } from './step.ts';

export function planPolicy({ name, rules, datacenters }: Policy, existing: ValueMap | undefined): Finding[] {
  const body = { Name: name, Rules: rules, Datacenters: datacenters };
  if (!existing) return [put(`create policy ${name}`, 'acl/policy', { ...body, Description: `${name} ${MARK}` })];

  const scope = listAt(existing, 'Datacenters');
  const hasSameScope = scope.join() === datacenters.join();
  if (hasSameScope && withoutLayout(textAt(existing, 'Rules') ?? '') === withoutLayout(rules)) return [];
  if (isOurs(existing)) {
    // Only a secondary datacenter that is run as a primary finds this, and would take the primary's rights away.
    if (datacenters.length > 0 && scope.length > 0 && !datacenters.some((each) => scope.includes(each))) {
      const next = 'In a secondary datacenter, pass -acl-replication-token-file.';
      return [conflict(`policy ${name} belongs to the datacenter ${scope.join(', ')}`, next)];
    }
    const Description = descriptionOf(existing);
    return [put(`update policy ${name}`, `acl/policy/${existing.ID}`, { ...body, Description })];
  }
  // A policy for all datacenters gives a local token no more than one for its own.
  if (isFromConsulK8s(existing) && (hasSameScope || scope.length === 0)) {
    return [notice(`policy ${name} is from consul-k8s and differs; it is used as it is. ${HOW_TO_HAND_OVER}`)];
  }
  // A token with this policy would have rights that nobody meant it to have.
  return [conflict(`policy ${name} has other rules or datacenters, and Purser did not create it`)];
}

function withoutLayout(rules: string): string {
  return rules.replace(/("[^"]*")|\s+/g, '$1');
}
