// What a render does to the record. Argo CD also renders previews and old revisions, and does not say which those
// are. So a render adds and annotates, and never replaces or removes.
import type { Read, ReadsRecord, Subject } from './format.ts';
import { ABSENT, FAILED } from './marks.ts';

const MAX_REVISIONS = 5;

export interface Sighting {
  subject: Subject;
  mark: string;
  nature?: Read['nature'];
}

export interface Report {
  /** By name. */
  sightings: ReadonlyMap<string, Sighting>;
  source: string;
  revision: string;
  isCached: boolean;
  outcome: 'rendered' | 'missing' | 'failed' | 'interrupted';
  /** A fingerprint of the manifests, if the chart looked something up. */
  output?: string;
}

export function mergeReport(record: ReadsRecord, report: Report, now: string): void {
  for (const [name, sighting] of report.sightings) mergeSighting(record, name, sighting, report);
  const { refresh } = record;
  if (refresh && (report.outcome === 'interrupted' || report.outcome === 'failed')) refresh.failure = report.outcome;
  if (report.outcome !== 'rendered') return;

  if (refresh) refresh.revisions = withRevision(refresh.revisions, report.revision);
  for (const [name, read] of Object.entries(record.reads)) {
    if (read.source !== report.source || report.sightings.has(name) || report.revision === '') continue;
    read.omitted = {
      revisions: withRevision(read.omitted?.revisions ?? [], report.revision),
      at: read.omitted?.at ?? now,
    };
  }
}

function mergeSighting(record: ReadsRecord, name: string, { subject, mark, nature }: Sighting, report: Report): void {
  const output = subject.type === 'lookup' ? report.output : undefined;
  const read = record.reads[name] ?? { subject, mark, source: report.source, output };
  record.reads[name] = read;
  if (report.isCached) read.isCached = true;
  if (read.source !== report.source) read.source = undefined;
  // A preview of an older revision must not wake what the current one does without.
  if (read.source === undefined || read.omitted?.revisions.includes(report.revision)) read.omitted = undefined;
  if (mark === FAILED) return;

  if (mark !== ABSENT) read.nature = nature;
  if (record.refresh?.wanted[name] !== undefined) record.refresh.seen[name] = { mark, output };
  else if (mark !== read.mark && (read.nature === undefined || read.nature === 'pinned')) read.other = mark;
}

function withRevision(revisions: string[], revision: string): string[] {
  return revisions.includes(revision) ? revisions : [...revisions, revision].slice(-MAX_REVISIONS);
}
