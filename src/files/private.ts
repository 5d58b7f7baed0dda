// Places for files that may hold secrets.
import {
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { once } from '../async/memo.ts';
import { PurserError, systemCode } from '../errors/error.ts';

const ABANDONED_AFTER_MS = 60 * 60 * 1000;

/** A folder of this user's alone, under TMPDIR. */
export function privateFolder(name: string): string {
  const base = join(tmpdir(), `purser-${process.getuid?.() ?? 'user'}`);
  mkdirSync(base, { recursive: true, mode: 0o700 });
  const status = lstatSync(base);
  if (!status.isDirectory() || (process.getuid && (status.uid !== process.getuid() || status.mode & 0o077))) {
    throw new PurserError('settings', `${base} is not private to this user`, 'Remove it, or point TMPDIR elsewhere.');
  }
  mkdirSync(join(base, name), { recursive: true, mode: 0o700 });
  return join(base, name);
}

/** Readers see the old content or the new, never a part. */
export function replaceFile(path: string, content: string): void {
  const draft = `${path}.${process.pid}.draft`;
  writeFileSync(draft, content, { mode: 0o600 });
  renameSync(draft, path);
}

/** A private folder that is removed on disposal. What a killed run left behind is removed by the next one. */
export class Scratch implements Disposable {
  readonly path: string;
  #count = 0;

  constructor() {
    const parent = privateFolder('scratch');
    sweep(parent);
    this.path = mkdtempSync(join(parent, `${process.pid}-`));
    openScratches.add(this);
    removeScratchesOnExit();
  }

  /** A path inside the folder that nothing else has been given. */
  newPath(name: string): string {
    return join(this.path, `${this.#count++}-${name}`);
  }

  write(name: string, content: string | Buffer): string {
    const path = this.newPath(name);
    writeFileSync(path, content, { mode: 0o600 });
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
  // Unless something else handles these signals, they end Node without an exit event.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    if (process.listenerCount(signal) === 0) process.on(signal, () => process.exit(1));
  }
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

export function writeWithFolders(path: string, content: string | Buffer): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

function sweep(parent: string): void {
  for (const name of readdirSync(parent)) {
    const path = join(parent, name);
    const age = Date.now() - (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? Date.now());
    if (age > ABANDONED_AFTER_MS || !isRunning(Number.parseInt(name, 10))) {
      try {
        rmSync(path, { recursive: true, force: true });
      } catch {
        // Another run is sweeping it too, or an orphaned Helm still writes there. The next run tries again.
      }
    }
  }
}

export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return systemCode(error) !== 'ESRCH';
  }
}
