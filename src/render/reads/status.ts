// A record of reads as `purser status` shows it.
import type { ApplicationSummary } from './application.ts';
import { ABSENT, canChange, FAILED, isDormant, type Read, type ReadsRecord } from './record.ts';

export interface ReferenceStatus {
  reference: string;
  /** When `watch` last saw it change. */
  changedAt: string | null;
  /** Null if the Application cannot be read. */
  deployed: boolean | null;
  state: 'deployed' | 'refreshing' | 'not synced' | 'absent' | 'unreadable' | 'unknown';
  /** Why a change would not be noticed. */
  unwatched?: Read['nature'];
}

/** Generated values have a list of their own, and what the current revision does without is left out. */
export function listReferences(record: ReadsRecord, application: ApplicationSummary | undefined): ReferenceStatus[] {
  return Object.entries(record.reads)
    .filter(([, read]) => read.subject.type !== 'generated' && !isDormant(read, application?.revisions ?? []))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([reference, read]) => {
      const isRefreshing =
        record.refresh?.wanted[reference] !== undefined || (canChange(read) && read.other !== undefined);
      const deployed = isRefreshing ? false : application ? isDeployed(read, record, application) : null;
      const lack = read.mark === ABSENT ? 'absent' : read.mark === FAILED ? 'unreadable' : undefined;
      const progress = deployed === null ? 'unknown' : deployed ? 'deployed' : 'not synced';
      const state = isRefreshing ? 'refreshing' : (lack ?? progress);
      return {
        reference,
        changedAt: read.changedAt ?? null,
        deployed,
        state,
        unwatched: canChange(read) ? undefined : read.nature,
      };
    });
}

/** An application may be out of sync for another reason, and have been synced since this change. */
function isDeployed(
  { changedAt }: Read,
  { sync }: ReadsRecord,
  { syncStatus, lastOperation }: ApplicationSummary,
): boolean {
  if (syncStatus === 'Synced') return true;
  if (changedAt === undefined) return lastOperation?.phase === 'Succeeded' || sync === 'armed';
  return lastOperation?.phase === 'Succeeded' && Date.parse(lastOperation.startedAt ?? '') > Date.parse(changedAt);
}
