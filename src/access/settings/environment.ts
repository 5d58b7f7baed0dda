// Where a person's own files are.

import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import type { Environment } from '../../lib/process/run.ts';

export function userStateDirectory(env: Environment): string {
  return join(env.XDG_STATE_HOME || join(homeOf(env), '.local/state'), 'purser');
}

export function homeOf(env: Environment): string {
  return env.HOME || homedir();
}

/** `path`, if there is something there. */
export function existing(path: string): string | undefined {
  return existsSync(path) ? path : undefined;
}
