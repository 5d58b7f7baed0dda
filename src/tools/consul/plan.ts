// Compares the goal with what was observed, and lists the writes that lead from one to the other. There is no I/O here.

import { PurserError } from '../../lib/errors/error.ts';
import { listAt, mapAt, textAt, type Value, type ValueMap } from '../../lib/yaml/value.ts';
import {
  type AclPolicy,
  ANONYMOUS_POLICY,
  type Component,
  type Goal,
  isLocal,
  needsAnonymousPolicy,
  policyName,
  SERVER_POLICY,
  wantedPolicies,
} from './goal.ts';
import type { DecodedSecret, NewSecret } from './kubernetes.ts';
import {
  ANONYMOUS_ACCESSOR,
  accessorOf,
  authMethodName,
  byAge,
  descriptionOf,
  isMadeByJob,
  isOurs,
  isUuid,
  MARK,
  reviewerName,
  secretName,
  secretTitle,
  serverAccessor,
  serverSecret,
  serverTokenDescription,
  tokenDescription,
} from './names.ts';
import type { Observed, RunningServer, SilentServer } from './observe.ts';

/** One write. It may hold tokens, so only `summary` and `notice`, a warning of its effects, may be shown. */
export type AclStep = { summary: string; notice?: string } & (
  | { kind: 'bootstrap'; name: string; proposed: string; secret?: DecodedSecret }
  | { kind: 'confirm-bootstrap'; token: string; secret: DecodedSecret }
  | { kind: 'secret'; secret: NewSecret }
  /** Any server will do, unless `address` names one. */
  | { kind: 'consul'; method: 'PUT' | 'DELETE'; path: string; body?: Value; address?: string }
);

type PlanEntry =
  | AclStep
  | { kind: 'notice'; message: string }
  /** Part of the goal has to wait. The steps go ahead. */
  | { kind: 'wait'; failure: PurserError }
  /** The goal cannot be reached. No step is taken. */
  | { kind: 'conflict'; failure: PurserError };

export interface AclPlan {
  /** In an order in which the job may be killed after any of them. */
  steps: AclStep[];
  notices: string[];
  waits: PurserError[];
  conflicts: PurserError[];
}

const HOW_TO_HAND_OVER = `To let Purser change it, add "${MARK}" to its description.`;

const CONSUL_K8S_DESCRIPTIONS = [
  'Agent Token Policy',
  'Anonymous token Policy',
  'Kubernetes Auth Method',
  'Kubernetes binding rule',
];

const FIELD_NAMES = { Host: 'host', CACert: 'CA', ServiceAccountJWT: "reviewer's token" };
const OPEN_TO_ALL = '-acl-binding-rule-selector is empty or absent, which opens the login to every account';
type MethodConfig = Record<keyof typeof FIELD_NAMES, string>;

/** `newSecretId` is the only source of chance. */
export function plan(goal: Goal, observed: Observed, newSecretId: () => string): AclPlan {
  const policies = wantedPolicies(goal, observed.datacenter, observed.management.state !== 'given');
  const entries = [
    ...planBootstrap(goal, observed, newSecretId),
    ...policies.flatMap((policy) => planPolicy(policy, observed.policies.get(policy.name))),
    ...planServers(observed),
    ...goal.components.flatMap((component) => planComponent(goal, component, observed, newSecretId)),
    ...(needsAnonymousPolicy(goal) ? planAnonymous(observed.anonymous) : []),
    ...planAuthMethod(goal, observed),
  ];
  return {
    steps: entries.filter((entry) => 'summary' in entry),
    notices: entries.flatMap((entry) => (entry.kind === 'notice' ? entry.message : [])),
    waits: entries.flatMap((entry) => (entry.kind === 'wait' ? entry.failure : [])),
    conflicts: entries.flatMap((entry) => (entry.kind === 'conflict' ? entry.failure : [])),
  };
}

function planBootstrap(goal: Goal, { management }: Observed, newSecretId: () => string): PlanEntry[] {
  const name = secretName(goal, 'bootstrap');
  const title = secretTitle(goal, name);
  if (management.state === 'proposed') {
    const { token, secret } = management;
    return [{ kind: 'confirm-bootstrap', summary: `confirm the token in ${title}`, token, secret }];
  }
  if (management.state !== 'none') return [];

  const { secret } = management;
  if (secret && !secret.isOurs) {
    const next = 'Check -server-address. If the servers are new, save a copy of the Secret and delete it.';
    return [conflict(`Consul does not know the token in ${title}, which Purser did not create`, next)];
  }
  const proposed = secret?.values.token ?? secret?.values.proposed ?? newSecretId();
  const summary = `bootstrap the ACL system, and store its token in ${title}`;
  return [{ kind: 'bootstrap', summary, name, proposed, secret }];
}

function planPolicy({ name, rules, datacenters }: AclPolicy, existing: ValueMap | undefined): PlanEntry[] {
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

function planServers({ servers, peers, datacenter, management }: Observed): PlanEntry[] {
  const bootstrapToken = 'token' in management ? management.token : '';
  const entries = servers.flatMap((server) =>
    'node' in server ? planRunning(server, datacenter, bootstrapToken) : planSilent(server),
  );
  if (servers.length >= peers) return entries;
  const message = `-server-address leads to ${servers.length} of ${peers} servers; the others get no agent token`;
  return [...entries, notice(message)];
}

function planRunning(server: RunningServer, datacenter: string, bootstrapToken: string): PlanEntry[] {
  const { node, address } = server;
  const accessor = serverAccessor(datacenter, node);
  const token = server.token ?? {
    AccessorID: accessor,
    SecretID: serverSecret(bootstrapToken, accessor),
    Description: serverTokenDescription(node),
    Policies: [{ Name: SERVER_POLICY }],
  };
  const receipt = serverTokenDescription(node, server);
  if (descriptionOf(token) === receipt && hasPolicy(token, SERVER_POLICY)) return [];

  const Token = textAt(token, 'SecretID') ?? '';
  const recorded = { ...withPolicy(token, SERVER_POLICY), Description: receipt };
  return [
    ...(server.token ? [] : [put(`create the agent token of server ${node}`, 'acl/token', token)]),
    put(`install the agent token on server ${node}`, 'agent/token/agent', { Token }, address),
    put(`record that server ${node} has its token`, `acl/token/${accessor}`, recorded),
  ];
}

/** The job waits only for a server that never got its token. Otherwise, as a hook, it would block a repair. */
function planSilent({ address, failure, wasInstalled }: SilentServer): PlanEntry[] {
  if (!wasInstalled) return [{ kind: 'wait', failure }];
  return [notice(`the server at ${address} does not answer; an earlier run gave it its agent token`)];
}

/** A new token goes into its Secret before Consul creates it, so a run that is killed in between loses nothing. */
function planComponent(goal: Goal, component: Component, observed: Observed, newSecretId: () => string): PlanEntry[] {
  const { stored, token } = observed.components.get(component) ?? {};
  const name = secretName(goal, component);
  const title = secretTitle(goal, name);
  const policy = policyName(goal, component, observed.datacenter);
  const description = tokenDescription(goal, component, observed.datacenter);
  const secret = stored ?? textAt(token, 'SecretID') ?? newSecretId();
  const store = (summary: string): AclStep[] =>
    stored ? [] : [{ kind: 'secret', summary, secret: { name, values: { token: secret } } }];

  if (!(token && stored) && !isUuid(secret)) {
    return stored
      ? [conflict(`${title} holds no token that Consul knows or could create`, 'Delete it, to get a new one.')]
      : [conflict(`Consul hides the token for ${title}`, 'Run the job with a token that has acl = "write".')];
  }
  if (!token) {
    const body = {
      AccessorID: accessorOf(secret),
      SecretID: secret,
      Description: description,
      Policies: [{ Name: policy }],
      Local: isLocal(component),
    };
    return [...store(`store a new token in ${title}`), put(`create the ${component} token`, 'acl/token', body)];
  }

  const restore = store(`restore ${title} from Consul`);
  if (hasPolicy(token, policy)) return restore;
  if (!isOurs(token)) return [notice(`the token in ${title} lacks the policy ${policy}. ${HOW_TO_HAND_OVER}`)];
  // Whoever else holds a copied token would gain the policy too.
  if (isMadeByJob(token) && descriptionOf(token) !== description) {
    return [notice(`the token in ${title} was made for another use, and is not given the policy ${policy}`)];
  }
  const path = `acl/token/${token.AccessorID}`;
  return [...restore, put(`add policy ${policy} to the ${component} token`, path, withPolicy(token, policy))];
}

/** `token` is undefined before the bootstrap. */
function planAnonymous(token: ValueMap = {}): PlanEntry[] {
  if (hasPolicy(token, ANONYMOUS_POLICY)) return [];
  const summary = `add policy ${ANONYMOUS_POLICY} to the anonymous token`;
  return [put(summary, `acl/token/${ANONYMOUS_ACCESSOR}`, withPolicy(token, ANONYMOUS_POLICY))];
}

function hasPolicy(token: ValueMap, name: string): boolean {
  return listAt(token, 'Policies').some((link) => textAt(link, 'Name') === name);
}

/** An update replaces the whole token, so all that it has is sent back, fields of newer releases included. */
function withPolicy(token: ValueMap, name: string): ValueMap {
  const added = hasPolicy(token, name) ? [] : [{ Name: name }];
  return { ...writable(token), Policies: [...listAt(token, 'Policies'), ...added] };
}

/** `object` without the fields that Consul computes. */
function writable(object: ValueMap): ValueMap {
  const isComputed = (field: string): boolean => /^(Hash|CreateTime|CreateIndex|ModifyIndex)$/.test(field);
  return Object.fromEntries(Object.entries(object).filter(([field]) => !isComputed(field)));
}

function planAuthMethod(goal: Goal, { reviewer, authMethod, bindingRules }: Observed): PlanEntry[] {
  if (!goal.authMethod || !reviewer) return [];
  const name = authMethodName(goal);
  if (authMethod && (authMethod.Type !== 'kubernetes' || !(isOurs(authMethod) || isFromConsulK8s(authMethod)))) {
    return [conflict(`auth method ${name} exists, and Purser did not create it`)];
  }
  if (reviewer.state !== 'ready') return awaitReviewer(goal, reviewer.state === 'no-secret');

  const { host, caCert = reviewer.caCert, selector } = goal.authMethod;
  if (!caCert) return [conflict("the reviewer's Secret has no ca.crt", 'Pass -inject-auth-method-ca-cert.')];
  const config = { Host: host, CACert: caCert, ServiceAccountJWT: reviewer.jwt };
  return [...planMethod(name, config, authMethod), ...planRule(name, selector, bindingRules)];
}

/** Since 1.24, Kubernetes makes a lasting token only for a Secret that asks for one. */
function awaitReviewer(goal: Goal, needsSecret: boolean): PlanEntry[] {
  const name = reviewerName(goal);
  const summary = `create ${secretTitle(goal, name)}, for Kubernetes to put the reviewer's token in`;
  const failure = new PurserError(
    'unavailable',
    `auth method ${authMethodName(goal)} and its binding rule need a token in ${secretTitle(goal, name)}`,
    'Check that its type is kubernetes.io/service-account-token, and that the controller manager runs.',
  );
  const create: AclStep = { kind: 'secret', summary, secret: { name, values: {}, serviceAccount: name } };
  return [...(needsSecret ? [create] : []), { kind: 'wait', failure }];
}

function planMethod(name: string, config: MethodConfig, existing: ValueMap | undefined): PlanEntry[] {
  if (!existing) {
    const body = { Name: name, Type: 'kubernetes', Description: `Kubernetes logins ${MARK}`, Config: config };
    return [put(`create auth method ${name} for ${config.Host}`, 'acl/auth-method', body)];
  }
  const changed = (Object.keys(FIELD_NAMES) as (keyof MethodConfig)[]).filter(
    (field) => textAt(existing, 'Config', field)?.trim() !== config[field].trim(),
  );
  if (changed.length === 0) return [];
  const what = changed.map((field) => FIELD_NAMES[field]).join(' and ');
  const former = textAt(existing, 'Config', 'Host')?.replace(/[^/]*@/, '');
  const hosts = changed.includes('Host') ? `: from ${former} to ${config.Host}` : '';
  if (isOurs(existing)) {
    const body = { ...writable(existing), Config: { ...mapAt(existing, 'Config'), ...config } };
    return [put(`update the ${what} of auth method ${name}${hosts}`, `acl/auth-method/${name}`, body)];
  }
  const message = `auth method ${name} is from consul-k8s, and has another ${what}`;
  // An account can have several valid tokens, and no flag asks for one of them.
  return [changed.join() === 'ServiceAccountJWT' ? notice(`${message}. ${HOW_TO_HAND_OVER}`) : conflict(message)];
}

function planRule(method: string, selector: string, rules: readonly ValueMap[]): PlanEntry[] {
  // biome-ignore lint/suspicious/noTemplateCurlyInString: Consul fills it in
  const wanted = { AuthMethod: method, BindType: 'service', BindName: '${serviceaccount.name}', Selector: selector };
  const isWanted = (rule: ValueMap): boolean =>
    Object.entries(wanted).every(([field, value]) => (rule[field] ?? '') === value);
  const title = `the binding rule of auth method ${method}`;

  // Rules add up: beside a rule with another selector, the wanted one would not restrict anything.
  const foreign = rules.filter((rule) => !isOurs(rule));
  if (foreign.some((rule) => isFromConsulK8s(rule) && rule.BindName === wanted.BindName && !isWanted(rule))) {
    return [conflict(`${title} is from consul-k8s, and has another selector`)];
  }

  // Consul picks a rule's id, so racing jobs make one each. All agree to keep the oldest.
  const [kept, ...duplicates] = byAge(rules.filter(isOurs));
  if (!kept) {
    const body = { ...wanted, Description: `Service identities ${MARK}` };
    return foreign.some(isWanted)
      ? []
      : [put(`create ${title}, for ${accountsOf(selector)}`, 'acl/binding-rule', body)];
  }
  const former = textAt(kept, 'Selector') ?? '';
  const change = former === selector ? '' : `: from ${accountsOf(former)} to ${accountsOf(selector)}`;
  const update: AclStep = {
    ...put(`update ${title}${change}`, `acl/binding-rule/${kept.ID}`, { ...wanted, Description: descriptionOf(kept) }),
    notice: former && !selector ? OPEN_TO_ALL : undefined,
  };
  const remove = ({ ID }: ValueMap): AclStep => ({
    kind: 'consul',
    summary: `delete ${ID}, a duplicate of ${title}`,
    method: 'DELETE',
    path: `acl/binding-rule/${ID}`,
  });
  return [...(isWanted(kept) ? [] : [update]), ...duplicates.map(remove)];
}

function accountsOf(selector: string): string {
  return selector ? `accounts with ${selector.replace(/\s+/g, ' ')}` : 'every account';
}

function put(summary: string, path: string, body: Value, address?: string): AclStep {
  return { kind: 'consul', summary, method: 'PUT', path, body, address };
}

function notice(message: string): PlanEntry {
  return { kind: 'notice', message };
}

/** Whether consul-k8s' `server-acl-init` made it, for the purpose that this job has too. */
function isFromConsulK8s(object: ValueMap): boolean {
  return [...CONSUL_K8S_DESCRIPTIONS, `${object.Name} Token Policy`].includes(descriptionOf(object));
}

function conflict(message: string, next = HOW_TO_HAND_OVER): PlanEntry {
  return { kind: 'conflict', failure: new PurserError('conflict', message, next) };
}
