import { chmodSync, chownSync, renameSync, type Stats, unlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { quietly, sweep } from './sweep.ts';

const DRAFT = '.purser-draft-';

/** Readers see the old content or the new, never a part. A failure leaves the old. `like` gives the owner and the mode. */
export function replaceFile(path: string, content: string, like?: Pick<Stats, 'uid' | 'gid' | 'mode'>): void {
  sweep(dirname(path), DRAFT);
  const draft = join(dirname(path), `${DRAFT}${process.pid}-${basename(path)}`);
  try {
    writeFileSync(draft, content, { mode: 0o600, flush: like !== undefined });
    if (like) {
      chownSync(draft, like.uid, like.gid);
      chmodSync(draft, like.mode);
    }
    renameSync(draft, path);
  } catch (error) {
    quietly(() => unlinkSync(draft));
    throw error;
  }
}
