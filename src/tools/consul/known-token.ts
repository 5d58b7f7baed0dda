import { PurserError } from '../../lib/errors/error.ts';
import { textAt, type Value, valueAt } from '../../lib/yaml/value.ts';
import { type ConsulClient, Refusal } from './client.ts';

/** `token/self` would not do: a secondary datacenter answers it only from what it has replicated. */
export async function knowsToken(consul: ConsulClient, token: string): Promise<boolean> {
  return (await consul.as(token).find('acl/policies')) !== undefined;
}

/** Until its first replication, a secondary datacenter may deny a good token, or not know it. */
export async function tryGivenToken(consul: ConsulClient, token: string, isSecondary: boolean): Promise<void> {
  // Asked first, since replication may catch up between a refusal and the next request.
  const replication = isSecondary ? await consul.find('acl/replication') : undefined;
  const isBehind = isSecondary && !hasReplicated(replication);
  const isKnown = await knowsToken(consul, token).catch((error: unknown) => {
    throw isBehind && error instanceof Refusal && error.verdict === 'denied' ? notReplicated(consul) : error;
  });
  if (isKnown) return;
  if (isBehind && valueAt(replication, 'Enabled') === true) throw notReplicated(consul);
  const next = 'Pass the SecretID of a token of this cluster. To have new servers bootstrapped, pass no token.';
  throw new PurserError('denied', 'Consul does not know the token that was given', next);
}

function hasReplicated(status: Value | undefined): boolean {
  const has = (index: string): boolean => Number(valueAt(status, index)) > 0;
  const type = textAt(status, 'ReplicationType');
  return has('ReplicatedIndex') && (type === 'policies' || (type === 'tokens' && has('ReplicatedTokenIndex')));
}

function notReplicated({ address }: ConsulClient): PurserError {
  const message = `Consul at ${address} refuses the given token, and has not replicated the primary's ACLs`;
  return new PurserError('unavailable', message, 'Check the WAN join, and acl.tokens.replication on the servers.');
}
