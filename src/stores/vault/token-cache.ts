// Each render is a process of its own. Sharing tokens through files keeps logins near one for each token lifetime.

import { createHash } from 'node:crypto';
import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ProjectSession } from '../../access/projects/session.ts';
import { systemCode } from '../../lib/errors/error.ts';
import { privateFolder } from '../../lib/files/private.ts';
import { replaceFile } from '../../lib/files/replace.ts';
import { isRunning, quietly } from '../../lib/files/sweep.ts';
import { pause } from '../../lib/time.ts';
import { parseJson } from '../../lib/yaml/json.ts';
import { textAt, valueAt } from '../../lib/yaml/value.ts';

export interface IssuedToken {
  token: string;
  /** Zero for a token that does not expire. */
  lifetimeSeconds: number;
}

const USABLE_SHARE_OF_LIFETIME = 0.9;
const LONGEST_USE_SECONDS = 24 * 60 * 60;
const LOCK_ABANDONED_AFTER_MS = 15_000;
const POLL_MS = 20;

/**
 * The cached token for `key`, unless it is `dead` or nearly expired. Otherwise one process logs in while the others
 * wait. The cache only saves logins: where it cannot be used, every caller logs in.
 */
export async function cachedToken(
  key: unknown,
  dead: string | undefined,
  logIn: () => Promise<IssuedToken>,
  { signal, wantsNewLogins }: Pick<ProjectSession, 'signal' | 'wantsNewLogins'>,
): Promise<string> {
  const folder = quietly(() => privateFolder('tokens'));
  if (folder === undefined) return (await logIn()).token;
  const file = join(folder, createHash('sha256').update(JSON.stringify(key)).digest('hex'));
  const lock = `${file}.lock`;
  // A token keeps the policies that its role had at the login, and outlasts the role.
  if (wantsNewLogins && dead === undefined) quietly(() => rmSync(file));

  while (!signal.aborted) {
    const token = readToken(file, dead);
    if (token) return token;
    if (takeLock(lock)) break;
    await pause(POLL_MS, signal);
  }
  try {
    return readToken(file, dead) ?? store(file, await logIn());
  } finally {
    quietly(() => rmSync(lock));
  }
}

function readToken(file: string, dead: string | undefined): string | undefined {
  const entry = parseJson(quietly(() => readFileSync(file, 'utf8')) ?? '');
  const token = textAt(entry, 'token');
  return token !== dead && Number(valueAt(entry, 'usableUntil')) > Date.now() ? token : undefined;
}

function store(file: string, { token, lifetimeSeconds }: IssuedToken): string {
  const seconds = Math.min(lifetimeSeconds * USABLE_SHARE_OF_LIFETIME || LONGEST_USE_SECONDS, LONGEST_USE_SECONDS);
  quietly(() => replaceFile(file, JSON.stringify({ token, usableUntil: Date.now() + seconds * 1000 })));
  return token;
}

/** False while another process is logging in. */
function takeLock(lock: string): boolean {
  try {
    writeFileSync(lock, String(process.pid), { flag: 'wx', mode: 0o600 });
    return true;
  } catch (error) {
    if (systemCode(error) !== 'EEXIST') return true;
  }
  quietly(() => {
    const holder = Number(readFileSync(lock, 'utf8'));
    if ((holder > 0 && !isRunning(holder)) || Date.now() - statSync(lock).mtimeMs > LOCK_ABANDONED_AFTER_MS)
      rmSync(lock);
  });
  return false;
}
