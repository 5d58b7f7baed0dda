import {
  closeSync,
  fchmodSync,
  fchownSync,
  fsyncSync,
  openSync,
  renameSync,
  type Stats,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { quietly, sweep } from './sweep.ts';

const DRAFT = '.purser-draft-';
/** The folder may be the user's, where only a name with a process id is surely a draft. */
const DRAFTS = /^\.purser-draft-(\d+)-/;

type Access = Pick<Stats, 'uid' | 'gid' | 'mode'>;

/**
 * Readers see the old content or the new, never a part. A failure leaves the old. `like` gives the owner and the mode.
 * `lastCheck` may throw at the last moment.
 */
export function replaceFile(path: string, content: string, like?: Access, lastCheck?: () => void): void {
  sweep(dirname(path), DRAFTS);
  const draft = join(dirname(path), `${DRAFT}${process.pid}-${basename(path)}`);
  // A checkout may hold a link of that name, which must not be written through.
  quietly(() => unlinkSync(draft));
  try {
    createFile(draft, content, like);
    lastCheck?.();
    renameSync(draft, path);
  } catch (error) {
    quietly(() => unlinkSync(draft));
    throw error;
  }
}

function createFile(path: string, content: string, like: Access | undefined): void {
  const descriptor = openSync(path, 'wx', 0o600);
  try {
    writeFileSync(descriptor, content);
    if (!like) return;
    fchownSync(descriptor, like.uid, like.gid);
    fchmodSync(descriptor, like.mode);
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}
