import {
  closeSync,
  fchmodSync,
  fchownSync,
  fsyncSync,
  lstatSync,
  openSync,
  renameSync,
  type Stats,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { systemCode } from '../errors/error.ts';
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

/** The folder is not this user's to write, the file is another's, or it is mounted on its own. */
const NOT_REPLACEABLE = /^(EACCES|EPERM|EROFS|EBUSY|EINVAL|ENAMETOOLONG)$/;

/**
 * Writes a file that the user has named. Where it can be replaced whole, a full disk does not cost its previous content.
 * It keeps its owner and mode; a new one is private.
 */
export function writeOutputFile(path: string, content: string): void {
  const before = lstatSync(path, { throwIfNoEntry: false });
  if (!before || (before.isFile() && before.nlink === 1)) {
    try {
      replaceFile(path, content, before);
      return;
    } catch (error) {
      if (!NOT_REPLACEABLE.test(systemCode(error) ?? '')) throw error;
    }
  }
  writeFileSync(path, content, { mode: 0o600 });
}
