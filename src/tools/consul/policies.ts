// What each component may do.
import { ANONYMOUS_POLICY, policyName, SERVER_POLICY } from './names.ts';
import type { Component, Goal } from './options.ts';

export interface Policy {
  name: string;
  rules: string;
  /** Empty for all of them. */
  datacenters: string[];
}

const AGENT = [every('node', 'write'), every('service', 'read')];
const READ_CATALOG = [every('node', 'read'), every('service', 'read')];

const RULES: Record<Component, string[]> = {
  client: AGENT,
  'catalog-sync': [one('node', 'k8s-sync', 'write'), every('node', 'read'), every('service', 'write')],
  // The injector needs rights only to create Consul Enterprise namespaces.
  'connect-inject': [],
  'enterprise-license': ['operator = "write"'],
  'client-snapshot-agent': [
    'acl = "write"',
    one('key', 'consul-snapshot/lock', 'write'),
    every('session', 'write'),
    one('service', 'consul-snapshot', 'write'),
  ],
  'mesh-gateway': [every('agent', 'read'), one('service', 'mesh-gateway', 'write'), ...READ_CATALOG],
  'acl-replication': [
    'acl = "write"',
    'operator = "write"',
    every('agent', 'read'),
    every('node', 'write'),
    'service_prefix "" {\n  policy = "read"\n  intentions = "read"\n}',
  ],
};

/** Whether the token and its policy hold in this datacenter alone. */
export function isLocal(component: Component): boolean {
  return component !== 'mesh-gateway' && component !== 'acl-replication';
}

/** DNS queries carry no token, and neither do a proxy's requests to another datacenter. */
export function needsAnonymousPolicy({ isSecondary, allowDns, authMethod, components }: Goal): boolean {
  return !isSecondary && (allowDns || (authMethod !== undefined && components.includes('acl-replication')));
}

export function wantedPolicies(goal: Goal, datacenter: string, hasServers: boolean): Policy[] {
  const policy = (name: string, rules: string[], datacenters: string[] = []): Policy => ({
    name,
    rules: rules.join('\n'),
    datacenters,
  });
  return [
    ...(hasServers ? [policy(SERVER_POLICY, AGENT)] : []),
    ...goal.components.map((component) =>
      policy(policyName(goal, component, datacenter), RULES[component], isLocal(component) ? [datacenter] : []),
    ),
    ...(needsAnonymousPolicy(goal) ? [policy(ANONYMOUS_POLICY, READ_CATALOG)] : []),
  ];
}

function one(resource: string, name: string, access: 'read' | 'write'): string {
  return `${resource} "${name}" {\n  policy = "${access}"\n}`;
}

function every(resource: string, access: 'read' | 'write'): string {
  return one(`${resource}_prefix`, '', access);
}
