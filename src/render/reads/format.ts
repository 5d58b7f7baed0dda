// The record of reads as it is stored. A change that an older release could misread needs a new FORMAT.
import * as z from 'zod/mini';
import { type Owner, stateError } from '../../access/state/store.ts';
import { parseJson } from '../../lib/yaml/json.ts';
import { valueAt } from '../../lib/yaml/value.ts';

const FORMAT = 1;

const text = z.string();
const optionalText = z.optional(text);
const optionalFlag = z.optional(z.boolean());

const secret = z.object({
  type: z.literal('secret'),
  store: text,
  syntax: text,
  path: text,
  version: optionalText,
  parameters: z.record(text, text),
  key: z.array(text),
});
/** An object, or with an empty name a list. */
const lookup = z.object({
  type: z.literal('lookup'),
  cluster: text,
  apiVersion: text,
  kind: text,
  namespace: text,
  name: text,
});
const generated = z.object({ type: z.literal('generated'), field: text });
const subject = z.discriminatedUnion('type', [secret, lookup, generated]);

const read = z.object({
  subject,
  /** What Argo CD is known to have been given. A render may be a preview, so only `watch` moves this on. */
  mark: text,
  /** What a render has seen in its place since. */
  other: optionalText,
  /** Why it is not watched. */
  nature: z.optional(z.enum(['pinned', 'issued', 'repository'])),
  /** A plugin read it. Argo CD caches a plugin's output, so the refresh must be hard. */
  isCached: optionalFlag,
  /** A fingerprint of the one source, with its parameters, that reads it; absent if several do. */
  source: optionalText,
  /** Revisions of that source that do without it. */
  omitted: z.optional(z.object({ revisions: z.array(text), at: text })),
  /** For a lookup, a fingerprint of what was rendered with it. */
  output: optionalText,
  changedAt: optionalText,
  /** Grows while refreshes follow each other closely, and then spaces them out. */
  unrest: z.optional(z.number()),
});

/** A refresh that `watch` has decided on. It is stored before it is requested, so that it outlives a leader. */
const refresh = z.object({
  /** The new marks, by the names of the reads. */
  wanted: z.record(text, text),
  attempt: z.number(),
  requestedAt: text,
  /** The Application's `status.reconciledAt` before the request. */
  reconciledAt: optionalText,
  /** What renders have seen of `wanted` since. */
  seen: z.record(text, z.object({ mark: text, output: optionalText })),
  /** The revisions that have rendered without a failure since. */
  revisions: z.array(text),
  /** A render has failed since; `interrupted` by an outage or a denial. A missing secret is a finding, not a failure. */
  failure: z.optional(z.enum(['failed', 'interrupted'])),
});

const record = z.object({
  format: z.literal(FORMAT),
  project: text,
  application: text,
  /** Changes with each refresh, and tells a gateway that what it has cached may be old. */
  epoch: optionalText,
  /** By name, as people see it. */
  reads: z.record(text, read),
  refresh: z.optional(refresh),
  /** A change has been rendered and is still to be synced; `armed` once Argo CD has been told to. */
  sync: z.optional(z.enum(['due', 'armed'])),
});

export type ReadsRecord = z.infer<typeof record>;
export type Read = z.infer<typeof read>;
export type Refresh = z.infer<typeof refresh>;
export type Subject = z.infer<typeof subject>;
export type SecretSubject = z.infer<typeof secret>;
export type LookupSubject = z.infer<typeof lookup>;

export function newRecord({ project, application }: Owner): ReadsRecord {
  return { format: FORMAT, project, application, reads: {} };
}

/** Undefined for a damaged record, which the next render replaces. One from a newer release is refused. */
export function parseRecord(stored: string): ReadsRecord | undefined {
  const json = parseJson(stored);
  const format = valueAt(json, 'format');
  if (typeof format === 'number' && format > FORMAT) {
    throw stateError(
      `the record of reads has format ${format}, which is newer than this Purser reads`,
      'Upgrade Purser.',
    );
  }
  return record.safeParse(json).success ? (json as unknown as ReadsRecord) : undefined;
}
