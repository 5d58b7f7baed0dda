import { createHash } from 'node:crypto';
import { PurserError } from '../../lib/errors/error.ts';

/** Whom a record belongs to. Outside Argo CD and `projects` mode, the project is `default`. */
export interface Owner {
  project: string;
  application: string;
}

export interface RecordKey extends Owner {
  kind: 'ledger' | 'reads' | 'key';
}

export interface StoredRecord {
  text: string;
  /** Opaque; changes with every write. */
  version: string;
}

/** Durable records. Any failure to read or write is a `state` error, never an absent record. */
export interface StateStore {
  get(key: RecordKey): Promise<StoredRecord | undefined>;
  list(kind: RecordKey['kind']): Promise<RecordKey[]>;
  /**
   * Writes `text` if the record is still at `version` (undefined: if there is none), and says whether it did.
   * After false, read again: a write whose answer was lost may have happened.
   */
  compareAndSwap(key: RecordKey, version: string | undefined, text: string): Promise<boolean>;
  /** Removes the record if it is still at `version`, and says whether it is gone. */
  delete(key: RecordKey, version: string): Promise<boolean>;
  /** Where a person finds the record. */
  describe(key: RecordKey): string;
}

/** A name that is valid for a file and for a Kubernetes object, readable, and different for every key. */
export function recordName({ kind, project, application }: RecordKey): string {
  const readable = `${project}-${application}`
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 100);
  const digest = createHash('sha256')
    .update(JSON.stringify([project, application]))
    .digest('hex');
  return `${kind}-${readable}-${digest.slice(0, 20)}`;
}

export function stateError(message: string, next: string): PurserError {
  return new PurserError('state', message, next);
}
