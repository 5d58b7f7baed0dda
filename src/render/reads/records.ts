import type { Owner, StateStore } from '../../access/state/store.ts';
import { newRecord, parseRecord, type ReadsRecord } from './format.ts';

export interface LoadedRecord {
  /** Empty if there is none, or it is damaged. */
  record: ReadsRecord;
  /** Undefined if there is none. */
  version: string | undefined;
}

export async function loadRecord(state: StateStore, owner: Owner): Promise<LoadedRecord> {
  const stored = await state.get({ kind: 'reads', ...owner });
  return { record: (stored && parseRecord(stored.text)) ?? newRecord(owner), version: stored?.version };
}

/** False if someone else has written since `version` was read. */
export function saveRecord(state: StateStore, { record, version }: LoadedRecord): Promise<boolean> {
  const { project, application } = record;
  return state.compareAndSwap({ kind: 'reads', project, application }, version, JSON.stringify(record));
}
