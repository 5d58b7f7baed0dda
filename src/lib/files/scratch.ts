import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { once } from '../memo.ts';
import { inTemporaryFolder, privateFolder } from './private.ts';
import { sweep } from './sweep.ts';

/** A private folder that is removed on disposal. What a killed run left behind is removed by the next one. */
export class Scratch implements Disposable {
  readonly path: string;
  #count = 0;

  constructor() {
    const parent = sweepScratches();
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

/** Removes the scratch folders of processes that have ended, and returns the folder that holds the others. */
export function sweepScratches(): string {
  const parent = privateFolder('scratch');
  sweep(parent, /^(\d*)/);
  return parent;
}

const openScratches = new Set<Scratch>();
const removeScratchesOnExit = once(() => {
  process.on('exit', () => {
    for (const scratch of openScratches) scratch[Symbol.dispose]();
  });
});

export function removeFolder(path: string): void {
  rmSync(path, { recursive: true, force: true, maxRetries: 3 });
}

/** For a path inside a scratch folder. */
export function writeWithFolders(path: string, content: string | Buffer): void {
  inTemporaryFolder(() => {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
  });
}
