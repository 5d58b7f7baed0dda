import { readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { systemCode } from '../errors/error.ts';

/** A process id may have been given out again. */
const ABANDONED_AFTER_MS = 60 * 60 * 1000;

/**
 * Removes what killed runs left in `folder`: the entries that `names` matches. Its group is a process id, and an entry
 * without one goes by its age alone. It never fails.
 */
export function sweep(folder: string, names: RegExp): void {
  for (const name of quietly(() => readdirSync(folder)) ?? []) {
    const match = names.exec(name);
    if (!match) continue;
    const path = join(folder, name);
    // The disk may be read-only, or another run may be sweeping too. The next run tries again.
    quietly(() => {
      const isOld = Date.now() - statSync(path).mtimeMs > ABANDONED_AFTER_MS;
      if (isOld || (match[1] && !isRunning(Number(match[1])))) rmSync(path, { recursive: true });
    });
  }
}

export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return systemCode(error) !== 'ESRCH';
  }
}

/** For work on files that can be done without. */
export function quietly<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
