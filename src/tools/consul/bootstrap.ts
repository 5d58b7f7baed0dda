// Consul gives out its first management token once. Everything here serves not to lose it.

import { failuresOf, PurserError } from '../../lib/errors/error.ts';
import { deadline, pause } from '../../lib/time.ts';
import { textAt } from '../../lib/yaml/value.ts';
import type { Verdict } from './answers.ts';
import { type ConsulClient, Refusal } from './client.ts';
import { knowsToken } from './known-token.ts';
import type { Log } from './options.ts';
import type { Step } from './plan/step.ts';
import { retry } from './retry.ts';
import { type Secret, type Secrets, versionOf } from './secrets.ts';

/** How long the token is waited for, and then offered to Kubernetes, however short -timeout is. */
const PATIENCE_SECONDS = 300;
/** For the requests that -timeout must not cut short. */
const ATTEMPT_SECONDS = 15;
/** How long a job that has lost the race waits for the winner to store the token. */
const RIVAL_SECONDS = 5;
const RIVAL_POLL_MS = 200;
const CLEAR_REFUSALS: Verdict[] = ['bootstrapped', 'denied', 'acls-disabled'];
const STOP_SIGNALS = ['SIGTERM', 'SIGINT', 'SIGHUP'] as const;

export interface Means {
  secrets: Secrets;
  /** Fires at -timeout. */
  signal: AbortSignal;
  log: Log;
}

/**
 * Stores a proposal first: current Consul takes it for the token, so a kill at any point loses nothing. Older
 * servers choose their own, and for them the proposal and a rehearsal prove that the Secret can be written.
 */
export async function bootstrap(
  { name, proposed, secret: existing }: Extract<Step, { kind: 'bootstrap' }>,
  consul: ConsulClient,
  means: Means,
): Promise<void> {
  const { secrets } = means;
  const secret = existing ?? (await secrets.create({ name, values: { proposed } }));
  await secrets.update(secret, withToken(secret, 'rehearsal'), { isRehearsal: true });

  try {
    await uninterrupted(async () => keepToken(name, await askForToken(consul, proposed), means));
  } catch (error) {
    // After any other failure, the servers may have taken the proposal.
    if (!(error instanceof Refusal && CLEAR_REFUSALS.includes(error.verdict))) throw error;
    if (error.verdict === 'bootstrapped' && (await hasRivalWon(secret, proposed, consul, secrets))) {
      throw new PurserError('unavailable', 'another job has bootstrapped the servers', 'Run the job again.');
    }
    // The proposal of a run that was killed may be the token of other servers than these.
    if (!existing) await withdraw(secret, secrets);
    throw error.verdict === 'bootstrapped' ? tokenUnknown(secret, error) : error;
  }
}

async function askForToken(consul: ConsulClient, proposed: string): Promise<string> {
  const patient = consul.until(deadline(PATIENCE_SECONDS));
  const answer = await patient.send('PUT', 'acl/bootstrap', { BootstrapSecret: proposed }, PATIENCE_SECONDS * 1000);
  const token = textAt(answer, 'SecretID');
  if (token) return token;
  throw new PurserError('unavailable', 'the bootstrap gave no token', "See the server's log.");
}

/** The token exists only in memory, so this gives up only when both its patience and -timeout are over. */
async function keepToken(name: string, token: string, { secrets, signal, log }: Means): Promise<void> {
  const attempt = (): Promise<void> =>
    storeToken(secrets.until(deadline(ATTEMPT_SECONDS)), name, token).catch(notYetStored);
  await retry(attempt, deadline(PATIENCE_SECONDS), log).catch(() => retry(attempt, signal, log));
}

/** A token that these servers do not know may be the only key to others, so it is kept beside the new one. */
export function withToken({ values }: Pick<Secret, 'values'>, token: string): Record<string, string> {
  const { proposed: _proposed, token: former, ...kept } = values;
  let number = 1;
  while (`former-token-${number}` in kept) number++;
  return { ...kept, ...(former && former !== token && { [`former-token-${number}`]: former }), token };
}

async function storeToken(secrets: Secrets, name: string, token: string): Promise<void> {
  const secret = await secrets.get(name);
  if (!secret) await secrets.create({ name, values: { token } });
  else if (secret.values.token !== token) await secrets.update(secret, withToken(secret, token));
}

/** Even a refusal is worth waiting out: someone may read this and mend it. */
function notYetStored(error: unknown): never {
  const reason = failuresOf(error)[0]?.message;
  const next = 'Mend that while the job runs, or else reset the bootstrap; see docs/consul.md.';
  throw new PurserError('unavailable', `the new bootstrap token is not stored: ${reason}`, next);
}

async function hasRivalWon(secret: Secret, proposed: string, consul: ConsulClient, secrets: Secrets): Promise<boolean> {
  const signal = deadline(RIVAL_SECONDS);
  // These reads follow their own clock: a short -timeout must not hide why the job cannot go on.
  const patience = deadline(RIVAL_SECONDS + ATTEMPT_SECONDS);
  if (await knowsToken(consul.until(patience), proposed)) return true;
  const reader = secrets.until(patience);
  while (!signal.aborted) {
    const current = await reader.get(secret.name);
    if (current && versionOf(current) !== versionOf(secret)) return true;
    await pause(RIVAL_POLL_MS, signal);
  }
  return false;
}

/** A proposal that stays does no harm, so a failure to delete it is not worth hiding the real one. */
async function withdraw(proposal: Secret, secrets: Secrets): Promise<void> {
  await secrets
    .until(deadline(RIVAL_SECONDS))
    .delete(proposal)
    .catch(() => undefined);
}

function tokenUnknown({ title, values }: Secret, refusal: Refusal): PurserError {
  const problem = values.token ? `do not know the token in ${title}` : `${title} holds no token for them`;
  const index = /reset index: \d+/.exec(refusal.message)?.[0];
  const next = `Check -k8s-namespace and -resource-prefix. ${refusal.next} Only if there is none, reset the bootstrap${index ? ` (${index})` : ''}; see docs/consul.md.`;
  return new PurserError('identity', `the servers are already bootstrapped, and ${problem}`, next);
}

/** Holds back a request to stop until `action` is over. */
async function uninterrupted(action: () => Promise<void>): Promise<void> {
  let received: NodeJS.Signals | undefined;
  const hold = (signal: NodeJS.Signals): void => {
    received = signal;
  };
  for (const signal of STOP_SIGNALS) process.on(signal, hold);
  try {
    await action();
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, hold);
    if (received) process.kill(process.pid, received);
  }
}
