import { lstatSync, writeFileSync } from 'node:fs';
import { systemCode } from '../errors/error.ts';
import { replaceFile } from './replace.ts';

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
