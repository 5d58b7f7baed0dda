// The next step for one application. A change goes: refresh requested, seen by a render, synced. No I/O.
import type { ApplicationSummary } from '../../render/reads/application.ts';
import type { Read, ReadsRecord, Refresh } from '../../render/reads/record.ts';
import { canChange, isDormant } from '../../render/reads/record.ts';
import { heldUntil, unrestAt } from './damping.ts';
import { settle } from './settle.ts';

const FIRST_RETRY_MS = 2000;
const LONGEST_RETRY_MS = 10 * 60_000;
/** After a sync, the status stays OutOfSync until Argo CD has compared again. */
const STATUS_LAG_MS = 15_000;
/** Argo CD keeps what it has rendered for a day, and may go back to it without a render. */
const KEEP_DORMANT_MS = 25 * 60 * 60_000;

export interface Situation {
  record: ReadsRecord;
  application: ApplicationSummary;
  /** What the store holds now; undefined if that is not known. */
  currentMark: (name: string, read: Read) => string | undefined;
  /** The request for the record's refresh is known to have reached the Application. */
  isRequested: boolean;
  now: number;
}

/** `record` is what is to be stored. */
export type Step =
  | { action: 'wait'; until?: number }
  | { action: 'save'; record: ReadsRecord }
  | { action: 'arm'; record: ReadsRecord }
  | { action: 'refresh'; record: ReadsRecord; type: 'hard' | 'normal'; news: string[] };

export function decide(situation: Situation): Step {
  const { record, application, now } = situation;
  // A request made during a refresh can be erased with it.
  if (application.refresh !== undefined || application.isDeleting) return { action: 'wait' };
  const { refresh } = record;
  const settled = refresh && situation.isRequested && settle(record, refresh, application);
  if (settled) return { action: 'save', record: settled };

  const changes = changesOf(situation);
  const times = changes.filter(({ name, mark }) => refresh?.wanted[name] !== mark).map(({ read }) => heldUntil(read));
  if (refresh) times.push(situation.isRequested ? retryAt(refresh) : now);
  const until = Math.min(...times);
  if (until <= now) return refreshFor(changes, situation);

  const step = (!refresh && syncStep(situation)) || pruneStep(situation) || { action: 'wait' };
  if (step.action !== 'wait') return step;
  const next = Math.min(until, step.until ?? until);
  return Number.isFinite(next) ? { action: 'wait', until: next } : step;
}

export function refreshType({ reads }: ReadsRecord, { wanted }: Refresh): 'hard' | 'normal' {
  return Object.keys(wanted).some((name) => reads[name]?.isCached) ? 'hard' : 'normal';
}

interface Change {
  name: string;
  read: Read;
  mark: string;
}

/** What a render has seen counts too: it may be deployed, although the store has changed back since. */
function changesOf({ record, application, currentMark }: Situation): Change[] {
  return Object.entries(record.reads).flatMap(([name, read]) => {
    const mark = canChange(read) && !isDormant(read, application.revisions) ? currentMark(name, read) : undefined;
    const isChanged = mark !== read.mark || read.other !== undefined || record.refresh?.wanted[name] !== undefined;
    return mark !== undefined && isChanged ? [{ name, read, mark }] : [];
  });
}

function retryAt({ requestedAt, attempt }: Refresh): number {
  return Date.parse(requestedAt) + Math.min(FIRST_RETRY_MS * 2 ** (attempt - 1), LONGEST_RETRY_MS);
}

function refreshFor(changes: Change[], { record: before, application, isRequested, now }: Situation): Step {
  const record = structuredClone(before);
  const requestedAt = new Date(now).toISOString();
  const wanted = { ...before.refresh?.wanted };
  const news = changes.filter(({ name, mark }) => wanted[name] !== mark);
  for (const { name, read, mark } of news) {
    wanted[name] = mark;
    record.reads[name] = { ...read, changedAt: requestedAt, unrest: unrestAt(read, now) };
  }
  const attempt = news.length > 0 ? 1 : (before.refresh?.attempt ?? 0) + (isRequested ? 1 : 0);
  record.epoch = requestedAt;
  record.refresh = { wanted, attempt, requestedAt, reconciledAt: application.reconciledAt, seen: {}, revisions: [] };
  return { action: 'refresh', record, type: refreshType(record, record.refresh), news: news.map(({ name }) => name) };
}

function syncStep({ record, application, now }: Situation): Step | undefined {
  const { isAutomated, isOperating, syncStatus, lastOperation, hasOnlyLeftovers } = application;
  const done: Step = { action: 'save', record: { ...record, sync: undefined } };
  if (!record.sync || isOperating) return undefined;
  if (!isAutomated || syncStatus === 'Synced' || hasOnlyLeftovers) return done;
  if (syncStatus !== 'OutOfSync') return undefined;

  const armed: ReadsRecord = { ...record, sync: 'armed' };
  if (!lastOperation) return record.sync === 'due' ? { action: 'save', record: armed } : undefined;
  // One sync for one change, whatever came of it.
  if (record.sync === 'armed') return done;
  const finishedAt = Date.parse(lastOperation.finishedAt ?? '');
  // Argo CD's times are in whole seconds.
  const isAfterRefresh = finishedAt + 1000 > Date.parse(record.epoch ?? '');
  if (isAfterRefresh && application.healsItself && lastOperation.phase === 'Succeeded') return done;
  const isCompared = !isAfterRefresh || Date.parse(application.reconciledAt ?? '') > finishedAt;
  if (!isCompared && Math.abs(now - finishedAt) < STATUS_LAG_MS)
    return { action: 'wait', until: finishedAt + STATUS_LAG_MS };
  return { action: 'arm', record: armed };
}

function pruneStep({ record, application, now }: Situation): Step | undefined {
  const isOver = (read: Read): boolean =>
    isDormant(read, application.revisions) && now - Date.parse(read.omitted?.at ?? '') > KEEP_DORMANT_MS;
  if (record.refresh || !Object.values(record.reads).some(isOver)) return undefined;
  const reads = Object.fromEntries(Object.entries(record.reads).filter(([, read]) => !isOver(read)));
  return { action: 'save', record: { ...record, reads } };
}
