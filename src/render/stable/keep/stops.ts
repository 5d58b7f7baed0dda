import type { Owner } from '../../../access/state/store.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import type { KeeperSetup } from '../draws.ts';
import { describeField, parseFieldId } from '../fields.ts';
import { type Doubt, STOPS } from './decide.ts';

/** Tells an Application's sources apart, as far as Argo CD does. */
export function sourceFingerprint({ session, context: { env } }: KeeperSetup): string {
  return session.digest(`${env.ARGOCD_APP_SOURCE_REPO_URL} ${env.ARGOCD_APP_SOURCE_PATH}`);
}

export const WITH_SAME_STATE = 'with the same --config or --state-dir';

/** A command about one field, as the user is to type it. */
export function commandFor(verb: 'rotate' | 'restore', id: string, { project, application }: Owner): string {
  const { namespace, name, key } = parseFieldId(id);
  const quoted = (word: string): string => (/^[\w./@:=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  const words = [verb, application, `${name}/${key}`, '--project', project, '--namespace', namespace];
  return `purser ${words.map(quoted).join(' ')}`;
}

export function cannotKeep(id: string, { reason, other }: Doubt, owner: Owner): PurserError {
  return new PurserError(
    'adoption',
    `${describeField(id)} holds a value that would be overwritten: ${STOPS[reason]}${other ? ` (${describeField(other)})` : ''}`,
    'Keep it by rendering the revision that is deployed first, by supplying it (as a value, or a reference), or by ' +
      'restoring the state (purser state import). ' +
      `To replace it, ${WITH_SAME_STATE}: ${commandFor('rotate', id, owner)} --discard-live`,
  );
}

/** For a cluster that could not be read, where the render would have had to know what is in it. */
export function cannotCheck(id: string, error: PurserError): PurserError {
  const { kind, namespace, name } = parseFieldId(id);
  return new PurserError(
    error.code,
    `nothing new is generated, since Purser cannot check whether ${kind} ${namespace}/${name} is live: ${error.message}`,
    `${error.next}\n  Or, if the application has never been deployed, set the option newInstall.`,
  );
}
