// What the job's objects are called, and how it knows them again. After a change here, a run would no longer
// recognise what earlier runs have made.

import { createHash, createHmac } from 'node:crypto';
import { textAt, type Value, type ValueMap } from '../../lib/yaml/value.ts';
import type { Component, Goal } from './goal.ts';

/** A Consul object is Purser's if its description holds this. */
export const MARK = '(managed by Purser)';
export const MANAGED_BY = 'app.kubernetes.io/managed-by';
export const ANONYMOUS_ACCESSOR = '00000000-0000-0000-0000-000000000002';

export function descriptionOf(object: Value | undefined): string {
  return textAt(object, 'Description') ?? '';
}

export function isOurs(object: Value | undefined): boolean {
  return descriptionOf(object).includes(MARK);
}

/** The oldest first. */
export function byAge(objects: readonly ValueMap[]): ValueMap[] {
  return objects.toSorted((a, b) => Number(a.CreateIndex) - Number(b.CreateIndex));
}

export function secretName({ prefix }: Goal, name: Component | 'bootstrap'): string {
  return `${prefix}-${name}-acl-token`;
}

/** How messages name a Secret. */
export function secretTitle({ namespace }: { namespace: string }, name: string): string {
  return `Secret ${namespace}/${name}`;
}

export function authMethodName({ prefix }: Goal): string {
  return `${prefix}-k8s-auth-method`;
}

/** The ServiceAccount with which Consul asks Kubernetes to review a login. */
export function reviewerName({ prefix }: Goal): string {
  return `${prefix}-connect-injector-authmethod-svc-account`;
}

export function tokenDescription(goal: Goal, component: Component, datacenter: string): string {
  return `Token in Secret ${goal.namespace}/${secretName(goal, component)} for ${datacenter} ${MARK}`;
}

/**
 * An agent does not tell which token it has, so the description records where the token was last installed:
 * `Agent token of server a (managed by Purser), installed at 10.0.0.1:8500 as of FINGERPRINT`.
 */
export function serverTokenDescription(node: string, installed?: { address: string; fingerprint: string }): string {
  const receipt = installed ? `${installedAt(installed.address)}${installed.fingerprint}` : '';
  return `Agent token of server ${node} ${MARK}${receipt}`;
}

/** Whether a job made the token, for any Secret or server. One that a person has marked as Purser's is not. */
export function isMadeByJob(token: Value): boolean {
  return isOurs(token) && /^(Token in Secret|Agent token of server) /.test(descriptionOf(token));
}

export function installedAt(address: string): string {
  return `, installed at ${address} as of `;
}

// Consul does not keep two racing requests from making two tokens, unless both send the same pair of ids.

export function accessorOf(secret: string): string {
  return asUuid(createHash('sha256').update(`purser accessor\n${secret}`).digest('hex'));
}

export function serverAccessor(datacenter: string, node: string): string {
  return asUuid(createHash('sha256').update(`purser server\n${datacenter}\n${node}`).digest('hex'));
}

/** A server's SecretID is derived from the bootstrap token, so racing jobs arrive at the same one. */
export function serverSecret(bootstrapToken: string, accessor: string): string {
  return asUuid(createHmac('sha256', bootstrapToken).update(accessor).digest('hex'));
}

export function isUuid(text: string): boolean {
  return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text);
}

function asUuid(hex: string): string {
  return hex.slice(0, 32).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}
