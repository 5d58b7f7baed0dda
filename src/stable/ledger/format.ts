// The ledger as it is stored. A change here that an older release could misread needs a new FORMAT and a migration.
import { randomBytes } from 'node:crypto';
import * as z from 'zod/mini';
import type { Owner } from '../../state/store.ts';
import { stateError } from '../../state/store.ts';
import { parseJson } from '../../yaml/json.ts';
import { valueAt } from '../../yaml/value.ts';

const FORMAT = 1;

const result = z.object({
  /** A fingerprint of the arguments that the value follows from; empty for a plain random value. */
  input: z.string(),
  value: z.union([z.string(), z.object({ Cert: z.string(), Key: z.string() })]),
  createdAt: z.string(),
  expiresAt: z.optional(z.string()),
});

/** What one call of an impure function gave. */
const draw = z.object({ function: z.string(), results: z.array(result) });

/** A draw's place within a field, with the clues that tell it from its neighbours there. */
const slot = z.object({
  draw: z.string(),
  /** The function, and for a random one a fingerprint of its arguments. */
  kind: z.string(),
  /** Fingerprints of the template text that calls it, and of the name and the content of its loop entry, if any. */
  site: z.string(),
  entry: z.string(),
  entryContent: z.string(),
  /** If its value can be read in the field: fingerprints of the text before it, after it, and in each line above it. */
  around: z.array(z.string()),
  /** The last render of the field did not use it. */
  isDormant: z.optional(z.boolean()),
});

/** A field of the output that generated values land in. */
const landing = z.object({
  slots: z.array(slot),
  /** The field's final form, where all of it is generated. */
  value: z.optional(z.string()),
  /** `value` did not come from the draws: it was live, or an earlier chart made it. */
  isPinned: z.optional(z.boolean()),
  /** With `value`: a fingerprint of what the draws alone gave. */
  fromDraws: z.optional(z.string()),
  /** It was generated without a look at the cluster, so a live value still outranks it. */
  isUnchecked: z.optional(z.boolean()),
  /** Some render has had a supplied value here. If that one went live, it must not give way to the generated one. */
  wasSupplied: z.optional(z.boolean()),
  /** Fingerprints of the templates and the values that last produced it. */
  templates: z.string(),
  values: z.string(),
});

/** For each call site, the results that its calls get in turn, as `DRAW/INPUT`. */
const answers = z.record(z.string(), z.array(z.string()));

/** How to repeat a render in one run of Helm. Losing a plan costs time, never a password. */
const plan = z.object({
  /** Fingerprints of the chart with its values, and of what Helm must print. */
  inputs: z.string(),
  output: z.string(),
  /** The templates that need rewriting, and the functions in them. */
  files: z.array(z.string()),
  names: z.array(z.string()),
  needsServer: z.boolean(),
  answers,
  /** Every result that the render rests on, also those that a guard then skips. */
  results: z.array(z.string()),
  /** The chart's own objects that it looks up, with their generated keys. */
  own: z.record(z.string(), z.record(z.string(), z.string())),
  /** How much it sees of them. Their other keys are not stored, so `whole` takes a first run with `firstAnswers`. */
  view: z.enum(['generated', 'whole', 'nothing']),
  firstAnswers: z.optional(answers),
  /** The landings whose pinned value replaces what the chart wrote. */
  pins: z.array(z.string()),
});

const release = z.object({
  draws: z.record(z.string(), draw),
  landings: z.record(z.string(), landing),
  /** Draws that are known only by their call, since they land nowhere or only in a checksum. */
  loose: z.record(z.string(), z.string()),
  /** Newest first. */
  plans: z.array(plan),
});

const generated = z.object({
  value: z.string(),
  createdAt: z.string(),
  landings: z.array(z.string()),
  /** The landings that were noted without a look at the cluster. */
  unchecked: z.optional(z.array(z.string())),
  /** Fingerprints of the sets of Secret keys that have been searched for the value, newest first. */
  searched: z.optional(z.array(z.string())),
});

const ledger = z.object({
  format: z.literal(FORMAT),
  project: z.string(),
  application: z.string(),
  /** The key for fingerprints. */
  salt: z.string(),
  /** The values of `ref+generated://`, by name. */
  generated: z.record(z.string(), generated),
  releases: z.record(z.string(), release),
  /** Landings that `purser rotate` has freed: their live value is not adopted. */
  rotated: z.array(z.string()),
});

export type Ledger = z.infer<typeof ledger>;
export type Release = z.infer<typeof release>;
export type Draw = z.infer<typeof draw>;
export type Result = z.infer<typeof result>;
export type Slot = z.infer<typeof slot>;
export type Landing = z.infer<typeof landing>;
export type Plan = z.infer<typeof plan>;

export function newLedger({ project, application }: Owner): Ledger {
  return {
    format: FORMAT,
    project,
    application,
    salt: randomBytes(32).toString('base64'),
    generated: {},
    releases: {},
    rotated: [],
  };
}

/** Refuses a damaged ledger and one from a newer release, so that neither is ever overwritten. */
export function parseLedger(text: string, where: string): Ledger {
  const json = parseJson(text);
  const format = valueAt(json, 'format');
  if (typeof format === 'number' && format > FORMAT) {
    throw stateError(`the ledger has format ${format}, which is newer than this Purser reads`, 'Upgrade Purser.').at(
      where,
    );
  }
  if (ledger.safeParse(json).success) return json as unknown as Ledger;
  const next =
    'Restore it: purser state import --force. Or remove it with purser state delete, and live values are adopted again.';
  throw stateError('the ledger is damaged', next).at(where);
}
