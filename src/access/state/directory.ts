// A record is a folder of numbered files, of which the highest counts. A new file is written whole and then
// hard-linked to the next number, which only one writer can do. So there is no lock for a killed process to leave.
import { createHash, randomUUID } from 'node:crypto';
import { closeSync, fsyncSync, linkSync, openSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PurserError, systemCode } from '../../lib/errors/error.ts';
import { makeFolder } from '../../lib/files/private.ts';
import { listFolder } from '../../lib/files/read.ts';
import { sweep } from '../../lib/files/sweep.ts';
import { parseJson } from '../../lib/yaml/json.ts';
import { textAt } from '../../lib/yaml/value.ts';
import { type RecordKey, recordName, type StateStore, type StoredRecord, stateError } from './store.ts';

const DRAFT = 'draft-';
const DRAFTS = /^draft-(\d+)-/;

export class DirectoryState implements StateStore {
  constructor(private readonly root: string) {}

  async get(key: RecordKey): Promise<StoredRecord | undefined> {
    sweep(this.describe(key), DRAFTS);
    return this.#guard('read', () => readNewest(this.describe(key)));
  }

  async list(kind: RecordKey['kind']): Promise<RecordKey[]> {
    return this.#guard('read', () =>
      listFolder(this.root).flatMap((name) => {
        const record = name.startsWith(`${kind}-`) ? readNewest(join(this.root, name)) : undefined;
        if (!record) return [];
        const [project, application] = ['project', 'application'].map((field) => textAt(parseJson(record.text), field));
        if (project !== undefined && application !== undefined) return [{ kind, project, application }];
        throw stateError(
          `the record in ${join(this.root, name)} is damaged`,
          'Restore it with purser state import --force, or remove it with purser state delete APP --project PROJECT.',
        );
      }),
    );
  }

  async compareAndSwap(key: RecordKey, version: string | undefined, text: string): Promise<boolean> {
    const folder = this.describe(key);
    return this.#guard('write', () => {
      makeFolder(folder);
      if (readNewest(folder)?.version !== version) return false;
      const number = Number.parseInt(version ?? '0', 10) + 1;
      if (!publish(folder, `${number}.json`, text)) return false;
      // A writer that stalled can take a number that has been used and cleared away since.
      if (numbersIn(folder).some((other) => other > number)) return false;
      flush(folder);
      flush(this.root);
      clearBelow(folder, number);
      return true;
    });
  }

  async delete(key: RecordKey, version: string): Promise<boolean> {
    const folder = this.describe(key);
    return this.#guard('write', () => {
      const current = readNewest(folder);
      if (current?.version !== version) return current === undefined;
      const doomed = join(this.root, `.deleted-${randomUUID()}`);
      renameSync(folder, doomed);
      rmSync(doomed, { recursive: true });
      return true;
    });
  }

  describe(key: RecordKey): string {
    return join(this.root, recordName(key));
  }

  #guard<T>(verb: string, action: () => T): T {
    try {
      return action();
    } catch (error) {
      if (error instanceof PurserError) throw error;
      const message = `cannot ${verb} the state in ${this.root} (${systemCode(error)})`;
      throw stateError(message, 'Check its permissions and free space, or choose another folder with --state-dir.');
    }
  }
}

function readNewest(folder: string): StoredRecord | undefined {
  for (let previous = 0; ; ) {
    const number = Math.max(0, ...numbersIn(folder));
    if (number === 0) return undefined;
    try {
      const text = readFileSync(join(folder, `${number}.json`), 'utf8');
      // A writer that stalled can reuse a number that has been cleared away, but only while a higher one exists.
      if (numbersIn(folder).some((other) => other > number)) continue;
      return { text, version: `${number}-${createHash('sha256').update(text).digest('hex')}` };
    } catch (error) {
      // A writer may have cleared this number away since the folder was listed.
      if (systemCode(error) !== 'ENOENT' || number === previous) throw error;
      previous = number;
    }
  }
}

function publish(folder: string, name: string, text: string): boolean {
  const draft = join(folder, `${DRAFT}${process.pid}-${randomUUID()}`);
  try {
    writeFileSync(draft, text, { mode: 0o600 });
    flush(draft);
    linkSync(draft, join(folder, name));
    return true;
  } catch (error) {
    // A run in another container cannot see this process, and may have swept the draft.
    if (systemCode(error) === 'EEXIST' || systemCode(error) === 'ENOENT') return false;
    throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}

function clearBelow(folder: string, number: number): void {
  for (const older of numbersIn(folder).filter((each) => each < number))
    rmSync(join(folder, `${older}.json`), { force: true });
}

function flush(path: string): void {
  const descriptor = openSync(path, 'r');
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

function numbersIn(folder: string): number[] {
  return listFolder(folder)
    .filter((name) => /^\d+\.json$/.test(name))
    .map((name) => Number.parseInt(name, 10));
}
