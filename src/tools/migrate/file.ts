// A file of Applications: reading it exactly, showing a change, and writing it.

import { readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname, relative } from 'node:path';
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from 'diff';
import { replaceFile } from '../../lib/files/replace.ts';
import { isInside, Repository } from '../../lib/files/repository.ts';
import { decodeFile, utf8Text } from '../../lib/yaml/text.ts';
import type { YamlText } from '../repository/yaml-node.ts';
import { refusal } from './edit.ts';

/** The text with its byte order mark and its line endings. */
export function readExactly({ file, text }: YamlText): string {
  if (!statSync(file).isFile()) throw refusal('this is not a regular file', 'Save it as one, and run again.');
  const bytes = readFileSync(file);
  if (decodeFile(bytes) !== text) throw changedMeanwhile();
  const exact = utf8Text(bytes);
  if (exact !== undefined && !/\0|\r(?!\n)/.test(exact)) return exact;
  throw refusal(
    'the file is UTF-16, or has lines that end in a bare carriage return',
    'Save it as UTF-8, with LF or CRLF.',
  );
}

/** Where the diff applies. `git apply` reaches no file outside its folder, so that is not always the working directory. */
export function diffRootOf(files: readonly string[]): string {
  const paths = files
    .filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile())
    .map((file) => realpathSync(file));
  const cwd = realpathSync('.');
  const outside = paths.find((path) => !isInside(cwd, path));
  let root = outside ? Repository.around(dirname(outside)).root : cwd;
  while (!paths.every((path) => isInside(root, path))) root = dirname(root);
  return root;
}

/** For `git apply` or `patch -p1` in `root`. */
export function diffOf(file: string, root: string, before: string, after: string): string {
  const name = relative(root, realpathSync(file));
  const options = { context: 3, headerOptions: FILE_HEADERS_ONLY };
  const diff = createTwoFilesPatch(`a/${name}`, `b/${name}`, before, after, undefined, undefined, options);
  // As in Git's own diffs, a tab tells `patch` where a name with spaces ends.
  return name.includes(' ') ? diff.replace(/^(.*)\n(.*)\n/, '$1\t\n$2\t\n') : diff;
}

/** Readers see the old content or the new. A symbolic link stays one, and the mode and the owner stay too. */
export function writeInPlace(file: string, before: string, after: string): void {
  const path = realpathSync(file);
  const stats = statSync(path);
  // Only root can give a file away. To `chown`, -1 means "as it is".
  const like = process.getuid?.() === 0 ? stats : { mode: stats.mode, uid: -1, gid: -1 };
  replaceFile(path, after, like, () => {
    if (readFileSync(path, 'utf8') !== before) throw changedMeanwhile();
  });
}

function changedMeanwhile(): Error {
  return refusal('the file was changed during the run', 'Run again.');
}
