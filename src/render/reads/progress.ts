// A record of reads as people see it.
import type { ApplicationView } from './application.ts';
import type { Read, ReadsRecord } from './format.ts';
import { ABSENT, FAILED } from './marks.ts';
import { canChange, isDormant } from './subject.ts';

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
export function listReferences(record: ReadsRecord, application: ApplicationView | undefined): ReferenceStatus[] {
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
  { syncStatus, lastOperation }: ApplicationView,
): boolean {
  if (syncStatus === 'Synced') return true;
  if (changedAt === undefined) return lastOperation?.phase === 'Succeeded' || sync === 'armed';
  return lastOperation?.phase === 'Succeeded' && Date.parse(lastOperation.startedAt ?? '') > Date.parse(changedAt);
}
