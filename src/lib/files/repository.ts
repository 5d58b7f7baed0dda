import { existsSync, realpathSync } from 'node:fs';
import { devNull } from 'node:os';
import { basename, dirname, isAbsolute, join, posix, relative, resolve, sep } from 'node:path';
import { PurserError } from '../errors/error.ts';
import { isMissing } from './read.ts';

/** The files that an application may read, and its own folder among them. */
export class Repository {
  readonly root: string;
  readonly directory: string;

  /**
   * `isGuess`: no checkout was found, so `root` is merely the folder that is being rendered.
   * `rootHint`: how the user names another root.
   */
  constructor(
    root: string,
    directory: string,
    readonly isGuess = false,
    readonly rootHint = 'For purser render and purser refs, --repo-root names a wider root.',
  ) {
    this.root = realPath(root);
    this.directory = realPath(directory);
  }

  /** The Git checkout around `directory`; without one, the working directory if that holds it. */
  static around(directory: string): Repository {
    const start = resolve(directory);
    for (let folder = start; folder !== dirname(folder); folder = dirname(folder)) {
      if (existsSync(join(folder, '.git'))) return new Repository(folder, start);
    }
    const cwd = process.cwd();
    return new Repository(cwd !== dirname(cwd) && isInside(cwd, start) ? cwd : start, start, true);
  }

  /** Resolves a path that an application gave. As in Argo CD, a leading slash means the root of the repository. */
  locate(path: string): string {
    return this.confine(isAbsolute(path) ? join(this.root, path) : join(this.directory, path), path);
  }

  /** The real path of `path`, which need not exist; refused if it, or a symbolic link on the way, leads outside. */
  confine(path: string, shownAs = this.show(path)): string {
    const real = realPath(path);
    if (isInside(this.root, real)) return real;
    throw new PurserError(
      'outside-repository',
      `${shownAs} leads outside the repository`,
      `Move the file into the repository. ${this.rootHint}`,
    );
  }

  /** Like `confine`, for a Kustomize base or a chart dependency: without a checkout, there is none to leave. */
  confineFolder(path: string): string {
    return this.isGuess ? realPath(path) : this.confine(path);
  }

  /** A path for messages. */
  show(path: string): string {
    return relative(this.directory, path) || '.';
  }
}

/** For a process that has no checkout: every path leads outside it. */
export function noCheckout(): Repository {
  return new Repository(devNull, devNull);
}

export function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way !== '..' && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

function realPath(path: string): string {
  if (path.includes('\0')) throw new PurserError('input', 'a path holds a NUL character', 'Correct the path.');
  try {
    return realpathSync.native(path);
  } catch (error) {
    if (!isMissing(error)) throw error;
    return join(realPath(dirname(resolve(path))), basename(resolve(path)));
  }
}

/** `path` in its plainest form, from the repository's root. `written` is for the message. */
export function pathInRepository(path: string, written: string): string {
  const plain = posix.join('.', path);
  if (!/^\.\.(\/|$)/.test(plain)) return plain;
  throw new PurserError('outside-repository', `${written} leads outside the repository`, 'Move the file into it.');
}

/** The glob that matches only `path`. */
export function literalPattern(path: string): string {
  return path.replace(/[*?[\]{}\\]/g, '\\$&');
}
