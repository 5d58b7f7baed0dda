import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { PurserError } from '../errors/error.ts';
import { isMissing } from './read.ts';
import type { Repository } from './repository.ts';

const MAX_ENTRIES = 200_000;

export interface WalkOptions {
  recurse: boolean;
  /** Argo CD's directory source does not enter linked folders; Helm does. */
  enterLinkedFolders: boolean;
  /** Leaves out a file, or a folder with all that is in it. */
  skips?: (path: string, isFolder: boolean) => boolean;
}

/**
 * The files below `folder`, relative to it, in lexical order, without its own `.git`. A symbolic link that leaves the
 * repository is refused.
 */
export function walkFiles(repository: Repository, folder: string, options: WalkOptions): string[] {
  const files: string[] = [];
  let entries = 0;

  const visit = (prefix: string): void => {
    const listing = readdirSync(join(folder, prefix), { withFileTypes: true });
    for (const entry of listing.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      // Helm reads a `.git` like any other entry, so its links are confined too.
      if (entry.name === '.git' && !options.enterLinkedFolders) continue;
      if (++entries > MAX_ENTRIES) throw tooManyFiles();
      const name = prefix + entry.name;
      const target = entry.isSymbolicLink() ? followLink(repository, join(folder, name)) : entry;
      if (target && options.skips?.(name, target.isDirectory())) continue;
      if (target?.isFile()) files.push(name);
      else if (target?.isDirectory() && options.recurse && (target === entry || options.enterLinkedFolders)) {
        visit(`${name}/`);
      }
    }
  };
  visit('');
  return files.filter((name) => !/^\.git(\/|$)/.test(name));
}

function followLink(repository: Repository, path: string): { isFile(): boolean; isDirectory(): boolean } | undefined {
  try {
    return statSync(repository.confine(path));
  } catch (error) {
    if (isMissing(error)) return undefined;
    throw error instanceof PurserError ? error : linkLoop(repository.show(path));
  }
}

function linkLoop(path: string): PurserError {
  return new PurserError('input', `the symbolic link ${path.slice(0, 200)} cannot be followed`, 'Remove the loop.');
}

function tooManyFiles(): PurserError {
  return new PurserError('limit', `the source has more than ${MAX_ENTRIES} files`, 'Render a smaller folder.');
}
