// What the operator's settings allow an application, beyond what RBAC and Vault policy decide.

import { PurserError } from '../../lib/errors/error.ts';
import { withoutLogin } from '../../lib/mask.ts';
import type { Settings } from '../settings/schema.ts';
import { argoCdNamespace } from './project.ts';

/** Whether `text` matches `pattern`, in which `*` stands for anything. */
export function matchesPattern(pattern: string, text: string): boolean {
  const [first = '', ...inner] = pattern.split('*');
  const last = inner.pop();
  if (last === undefined) return text === first;
  // The earliest place for each piece is never a worse choice, so nothing is tried twice.
  let position = first.length;
  for (const piece of inner) {
    const at = text.indexOf(piece, position);
    if (at < 0) return false;
    position = at + piece.length;
  }
  return text.startsWith(first) && text.endsWith(last) && position <= text.length - last.length;
}

export function isProtectedSecret(settings: Settings, namespace: string, name: string): boolean {
  const isGuarded = namespace === argoCdNamespace(settings) || namespace === settings.state?.namespace;
  return isGuarded && !settings.tenancy?.allowSecrets?.includes(`${namespace}/${name}`);
}

export function protectedSecret(namespace: string, name: string): PurserError {
  return new PurserError(
    'policy',
    `Secrets in the namespace ${namespace} are refused, since Argo CD or Purser keeps its own there`,
    `Move the Secret to another namespace, or list ${namespace}/${name} under tenancy.allowSecrets.`,
  );
}

/** Refuses `public=true` unless the operator allows it for `store://path#/key`. */
export function checkPublic(settings: Settings, location: string): void {
  const allowed = settings.tenancy?.allowPublic ?? settings.tenancy?.mode !== 'projects';
  if (
    allowed === true ||
    (allowed && !location.includes('..') && allowed.some((pattern) => matchesPattern(pattern, location)))
  )
    return;
  throw new PurserError(
    'policy',
    'public=true is not allowed for this value',
    `Have ${location} listed under tenancy.allowPublic.`,
  );
}

/** Refuses an address that a repository chose, unless the operator allows it. */
export function checkRemote(settings: Settings, url: string): void {
  const allowed = allowedRemotes(settings);
  if (allowed === true || (Array.isArray(allowed) && allowed.some((prefix) => isUnder(prefix, url)))) return;
  throw new PurserError(
    'policy',
    `the source asks to download ${withoutLogin(url)}`,
    'Vendor it, or have it listed under allowRemote.',
  );
}

export function allowedRemotes(settings: Settings): boolean | string[] {
  return settings.allowRemote ?? settings.tenancy?.mode !== 'projects';
}

/** Whether `url` is `prefix`, or a path below it. */
export function isUnder(prefix: string, url: string): boolean {
  return `${url}/`.startsWith(prefix.replace(/\/*$/, '/')) && !/(\.|%2e){2}/i.test(url);
}

export function secretsIn(settings: Settings): 'secrets' | 'warn' | 'anywhere' {
  return settings.tenancy?.secretsIn ?? (settings.tenancy?.mode === 'projects' ? 'secrets' : 'anywhere');
}

/**
 * Who asks for a render. Anyone who may view an application can have `upload`ed files rendered, and the `hydrator`
 * commits the result to Git, so neither gets a secret. `validation` is Argo CD's trial of an Application that is not
 * stored yet, or not under this name: its render stores nothing.
 */
export type Caller = 'person' | 'argocd' | 'validation' | 'upload' | 'hydrator';

export function mayHaveSecrets({ caller }: { caller: Caller }): boolean {
  return caller !== 'upload' && caller !== 'hydrator';
}

export function noSecretsFor({ caller }: { caller: Caller }): PurserError {
  return caller === 'upload'
    ? new PurserError(
        'policy',
        'a render of uploaded files gets no secret',
        'Push the change to a branch, and compare that revision.',
      )
    : new PurserError(
        'policy',
        'the source hydrator commits its result to Git, so it gets no secret',
        'Use a plain source for this application.',
      );
}
