// What the job is to bring about: which components get a token, and what each token may do.

export interface Goal {
  prefix: string;
  namespace: string;
  components: readonly Component[];
  allowDns: boolean;
  /** A secondary datacenter shares policy names and the anonymous token with the primary. */
  isSecondary: boolean;
  authMethod?: { host: string; selector: string; caCert?: string };
}

export interface AclPolicy {
  name: string;
  rules: string;
  /** Empty for all of them. */
  datacenters: string[];
}

// The names of policies are stored in Consul, like those in names.ts, and must not change.
export const SERVER_POLICY = 'agent-token';
export const ANONYMOUS_POLICY = 'anonymous-token-policy';

const AGENT = [every('node', 'write'), every('service', 'read')];
const READ_CATALOG = [every('node', 'read'), every('service', 'read')];

const RULES = {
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
} satisfies Record<string, string[]>;

export type Component = keyof typeof RULES;
export const COMPONENTS = Object.keys(RULES) as Component[];

/** Whether the token and its policy hold in this datacenter alone. */
export function isLocal(component: Component): boolean {
  return component !== 'mesh-gateway' && component !== 'acl-replication';
}

/** DNS queries carry no token, and neither do a proxy's requests to another datacenter. */
export function needsAnonymousPolicy({ isSecondary, allowDns, authMethod, components }: Goal): boolean {
  return !isSecondary && (allowDns || (authMethod !== undefined && components.includes('acl-replication')));
}

export function policyName({ isSecondary }: Goal, component: Component, datacenter: string): string {
  return isSecondary ? `${component}-token-${datacenter}` : `${component}-token`;
}

export function wantedPolicies(goal: Goal, datacenter: string, hasServers: boolean): AclPolicy[] {
  const policy = (name: string, rules: string[], datacenters: string[] = []): AclPolicy => ({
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
