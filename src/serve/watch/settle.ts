// A refresh has ended. It counts only for what a render has seen since it was requested.
import type { ApplicationSummary } from '../../render/reads/application.ts';
import type { Read, ReadsRecord, Refresh } from '../../render/reads/record.ts';
import { unrestAfter } from './damping.ts';

/** After this many refreshes, a failing or silent render is taken to be the application's own doing. */
const CONVINCING_ATTEMPTS = 4;

/** The record with what the refresh has achieved; undefined if that is nothing. */
export function settle(
  before: ReadsRecord,
  refresh: Refresh,
  application: ApplicationSummary,
): ReadsRecord | undefined {
  const isLastAttempt = refresh.attempt >= CONVINCING_ATTEMPTS;
  // After a failed render, Argo CD goes back to the manifests that it has cached.
  if (refresh.failure === 'interrupted' || (refresh.failure && !isLastAttempt)) return undefined;
  const isRendered = refresh.revisions.some((revision) => application.revisions.includes(revision));
  // A render that reads nothing at all leaves no trace.
  const isSilent = isLastAttempt && application.reconciledAt !== refresh.reconciledAt;
  // Argo CD may fail before any render, as when Git is down. That is kept, since its cache will clear the error.
  const failure = refresh.failure ?? (application.hasComparisonError ? 'failed' : undefined);
  const isRestUnused = !failure && (isRendered || isSilent);

  const record = structuredClone(before);
  const open: Refresh['wanted'] = {};
  for (const [name, wanted] of Object.entries(refresh.wanted)) {
    const [read, seen] = [record.reads[name], refresh.seen[name]];
    if (read && seen) {
      const isFruitless = seen.output !== undefined && seen.output === read.output;
      if (!isFruitless || read.other !== undefined) record.sync = 'due';
      record.reads[name] = delivered(read, wanted, seen, isFruitless);
    } else if (read && !isRestUnused) open[name] = wanted;
    else delete record.reads[name];
  }
  const left = Object.keys(open).length;
  if (left > 0 && left === Object.keys(refresh.wanted).length && failure === refresh.failure) return undefined;
  return { ...record, refresh: left > 0 ? { ...refresh, wanted: open, seen: {}, failure } : undefined };
}

function delivered(read: Read, wanted: string, seen: Refresh['seen'][string], isFruitless: boolean): Read {
  // It is the render that replaces a generated value, so what it saw is never what was wanted.
  const mark = read.subject.type === 'generated' ? seen.mark : wanted;
  const hasMoved = read.subject.type === 'generated' ? seen.mark === read.mark : seen.mark !== wanted;
  return {
    ...read,
    mark,
    // A preview may be what saw this, so it takes another refresh to be sure.
    other: seen.mark === mark || read.nature ? undefined : seen.mark,
    output: seen.output,
    unrest: unrestAfter(read, { hasMoved, isFruitless }),
  };
}
