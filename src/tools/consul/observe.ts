// Reads Consul and Kubernetes, and writes nothing.

import { PurserError } from '../../lib/errors/error.ts';
import { once } from '../../lib/memo.ts';
import { isMap, listAt, textAt, type Value, type ValueMap } from '../../lib/yaml/value.ts';
import type { ConsulClient } from './client.ts';
import { checkToken } from './given-token.ts';
import { knowsToken, tryGivenToken } from './known-token.ts';
import { ANONYMOUS_ACCESSOR, authMethodName, byAge, descriptionOf, secretName, tokenDescription } from './names.ts';
import type { Management, Observed, ObservedComponent } from './observed.ts';
import type { Component, Goal } from './options.ts';
import { needsAnonymousPolicy, wantedPolicies } from './policies.ts';
import { observeReviewer } from './reviewer.ts';
import type { Secret, Secrets } from './secrets.ts';
import { observeServers } from './servers.ts';

export interface Surroundings {
  /** A server that has a leader, with no token yet. */
  consul: ConsulClient;
  addresses: readonly string[];
  secrets: Secrets;
  givenToken?: string;
}

export async function observe(goal: Goal, surroundings: Surroundings): Promise<Observed> {
  const { addresses, secrets } = surroundings;
  const datacenter = await datacenterOf(surroundings.consul);
  const management = await observeManagement(goal, surroundings);
  const reviewer = goal.authMethod && (await observeReviewer(goal, secrets));
  const stored = await tableOf(goal.components, async (component) => {
    const secret = await secrets.get(secretName(goal, component));
    return secret && tokenIn(secret);
  });

  // Before the bootstrap nothing in Consul can be read, not even the servers' names.
  if (management.state === 'none') {
    const servers = addresses.map((address) => ({ address, node: address, incarnation: '' }));
    const components = await tableOf(goal.components, async (component) => ({ stored: stored.get(component) }));
    return { datacenter, management, reviewer, components, servers, peers: 0, policies: new Map(), bindingRules: [] };
  }

  const consul = surroundings.consul.as(management.token);
  const find = async (path: string, client = consul): Promise<ValueMap | undefined> => asMap(await client.find(path));
  const list = async (path: string): Promise<ValueMap[]> => listAt(await consul.send('GET', path)).filter(isMap);
  const allTokens = once(() => list('acl/tokens'));
  const observeComponent = async (component: Component): Promise<ObservedComponent> => {
    const secret = stored.get(component);
    if (secret) return { stored: secret, token: await find('acl/token/self', consul.as(secret)) };
    const description = tokenDescription(goal, component, datacenter);
    // A value that was replaced in the Secret, perhaps because it leaked, must not come back.
    const newest = byAge((await allTokens()).filter((token) => descriptionOf(token) === description)).at(-1);
    return { token: newest && (await find(`acl/token/${newest.AccessorID}`)) };
  };

  const hasServers = management.state !== 'given';
  const policyNames = wantedPolicies(goal, datacenter, hasServers).map(({ name }) => name);
  const authMethod = goal.authMethod && (await find(`acl/auth-method/${authMethodName(goal)}`));
  return {
    datacenter,
    management,
    reviewer,
    policies: await tableOf(policyNames, (name) => find(`acl/policy/name/${encodeURIComponent(name)}`)),
    components: await tableOf(goal.components, observeComponent),
    servers: hasServers ? await observeServers(consul, addresses, datacenter, allTokens) : [],
    peers: hasServers ? listAt(await consul.send('GET', 'status/peers')).length : 0,
    anonymous: needsAnonymousPolicy(goal)
      ? asMap(await consul.send('GET', `acl/token/${ANONYMOUS_ACCESSOR}`))
      : undefined,
    authMethod,
    bindingRules: authMethod ? await list(`acl/binding-rules?authmethod=${authMethodName(goal)}`) : [],
  };
}

async function observeManagement(goal: Goal, { consul, secrets, givenToken }: Surroundings): Promise<Management> {
  if (givenToken !== undefined) {
    await tryGivenToken(consul, givenToken, goal.isSecondary);
    return { state: 'given', token: givenToken };
  }
  const secret = await secrets.get(secretName(goal, 'bootstrap'));
  if (!secret) {
    // This read needs no token, and fails if ACLs are disabled.
    await consul.find('acl/replication');
    return { state: 'none' };
  }
  const { proposed, token } = secret.values;
  if (token !== undefined || !proposed) {
    const stored = tokenIn(secret);
    if (await knowsToken(consul, stored)) return { state: 'stored', token: stored };
  } else if (await knowsToken(consul, proposed)) return { state: 'proposed', token: proposed, secret };
  return { state: 'none', secret };
}

/** The list is ordered by distance, and unlike `agent/self` it needs no right. */
async function datacenterOf(consul: ConsulClient): Promise<string> {
  const nearest = textAt(await consul.send('GET', 'catalog/datacenters'), 0);
  if (nearest) return nearest;
  throw new PurserError('unavailable', `Consul at ${consul.address} names no datacenter`, "See the server's log.");
}

function tokenIn({ title, values }: Secret): string {
  return checkToken(values.token, `the key "token" of ${title}`);
}

function asMap(value: Value | undefined): ValueMap | undefined {
  return isMap(value) ? value : undefined;
}

async function tableOf<Key, Entry>(keys: readonly Key[], read: (key: Key) => Promise<Entry>): Promise<Map<Key, Entry>> {
  return new Map(await Promise.all(keys.map(async (key) => [key, await read(key)] as const)));
}
