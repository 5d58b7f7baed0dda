// Places for files that may hold secrets.
import {
  chmodSync,
  chownSync,
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  type Stats,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { once } from '../async/memo.ts';
import { PurserError, systemCode } from '../errors/error.ts';
import { quietly, sweep } from './sweep.ts';

const DRAFT = '.purser-draft-';
const DISK_FAULT = /^(ENOSPC|EDQUOT|EFBIG|EROFS|EACCES|EIO)$/;

/** A folder of this user's alone, under TMPDIR. */
export function privateFolder(name: string): string {
  const base = join(tmpdir(), `purser-${process.getuid?.() ?? 'user'}`);
  inTemporaryFolder(() => makeFolder(base));
  const status = lstatSync(base);
  if (!status.isDirectory() || (process.getuid && (status.uid !== process.getuid() || status.mode & 0o077))) {
    throw new PurserError('settings', `${base} is not private to this user`, 'Remove it, or point TMPDIR elsewhere.');
  }
  inTemporaryFolder(() => makeFolder(join(base, name)));
  return join(base, name);
}

/** Makes a folder and its parents, with mode 0700. Node's recursive `mkdir` reports a read-only disk as ENOENT. */
export function makeFolder(path: string): void {
  if (existsSync(path) || dirname(path) === path) return;
  makeFolder(dirname(path));
  try {
    mkdirSync(path, { mode: 0o700 });
  } catch (error) {
    if (systemCode(error) !== 'EEXIST') throw error;
  }
}

/** Runs a write under TMPDIR. Node's own error for a full disk does not say which. */
export function inTemporaryFolder<T>(write: () => T): T {
  try {
    return write();
  } catch (error) {
    const code = systemCode(error) ?? '';
    throw DISK_FAULT.test(code) ? temporaryFolderError(code) : error;
  }
}

export function temporaryFolderError(reason: string): PurserError {
  const next = 'Make room there, or point TMPDIR at a writable folder.';
  return new PurserError('system', `cannot write to the temporary folder ${tmpdir()} (${reason})`, next);
}

/** Readers see the old content or the new, never a part. A failure leaves the old. `like` gives the owner and the mode. */
export function replaceFile(path: string, content: string, like?: Stats): void {
  sweep(dirname(path), DRAFT);
  const draft = join(dirname(path), `${DRAFT}${process.pid}-${basename(path)}`);
  try {
    writeFileSync(draft, content, { mode: 0o600 });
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

/** A private folder that is removed on disposal. What a killed run left behind is removed by the next one. */
export class Scratch implements Disposable {
  readonly path: string;
  #count = 0;

  constructor() {
    const parent = privateFolder('scratch');
    sweep(parent);
    this.path = inTemporaryFolder(() => mkdtempSync(join(parent, `${process.pid}-`)));
    openScratches.add(this);
    removeScratchesOnExit();
  }

  /** A path inside the folder that nothing else has been given. */
  newPath(name: string): string {
    return join(this.path, `${this.#count++}-${name}`);
  }

  write(name: string, content: string | Buffer): string {
    const path = this.newPath(name);
    inTemporaryFolder(() => writeFileSync(path, content, { mode: 0o600 }));
    return path;
  }

  [Symbol.dispose](): void {
    removeFolder(this.path);
    openScratches.delete(this);
  }
}

const openScratches = new Set<Scratch>();
const removeScratchesOnExit = once(() => {
  process.on('exit', () => {
    for (const scratch of openScratches) scratch[Symbol.dispose]();
  });
});

/** `rmSync` asks for every file's status first. It is left the cases that need care. */
export function removeFolder(path: string): void {
  try {
    for (const entry of readdirSync(path, { withFileTypes: true })) {
      (entry.isDirectory() ? removeFolder : unlinkSync)(`${path}/${entry.name}`);
    }
    rmdirSync(path);
  } catch {
    rmSync(path, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** For a path inside a scratch folder. */
export function writeWithFolders(path: string, content: string | Buffer): void {
  inTemporaryFolder(() => {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
  });
}
