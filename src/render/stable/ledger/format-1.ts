// Reads the ledger's first format. It did not know what was deployed, so all that it holds is presumed to be.
import * as z from 'zod/mini';
import { followsArguments, natureOf } from '../template/functions.ts';
import type { Ledger, LedgerField, LedgerSlot } from './format.ts';
import { callFieldId, referenceFieldId } from './slots.ts';

const text = z.string();
const flag = z.optional(z.boolean());

const result = z.object({
  /** For a hash, a shuffle or a certificate, a fingerprint of its arguments. Otherwise its index in a series. */
  input: text,
  value: z.union([text, z.object({ Cert: text, Key: text })]),
  createdAt: text,
  expiresAt: z.optional(text),
});

const landing = z.object({
  slots: z.array(
    z.object({
      draw: text,
      site: text,
      entry: text,
      entryContent: text,
      /** Fingerprints of the text around the value. Empty if it cannot be read in the field. */
      around: z.array(text),
      isDormant: flag,
    }),
  ),
  /** The field's text, where all of it is generated. */
  value: z.optional(text),
});

const release = z.object({
  /** The results are the newest first. */
  draws: z.record(text, z.object({ function: text, results: z.array(result) })),
  landings: z.record(text, landing),
  /** Draws by their call. */
  loose: z.record(text, text),
});

const ledger = z.object({
  project: text,
  application: text,
  salt: text,
  generated: z.record(text, z.object({ value: text, createdAt: text, landings: z.array(text) })),
  releases: z.record(text, release),
  /** The fields for which a rotation is pending. */
  rotated: z.array(text),
});

const presumed = 'format-1';

/** Undefined if `json` is damaged. Plans are a cache, and are left behind. */
export function fromFormat1(json: unknown): Ledger | undefined {
  const old = ledger.safeParse(json).data;
  if (!old) return undefined;
  const { project, application, salt } = old;
  const next: Ledger = { format: 2, project, application, salt, values: {}, fields: {}, plans: [] };
  const fieldAt = (id: string): LedgerField => {
    // A list without names has become one field.
    const joined = id.replace(/\[\d+\].*/, '');
    next.fields[joined] ??= { slots: [] };
    return next.fields[joined];
  };

  for (const [name, { value, createdAt, landings }] of Object.entries(old.generated)) {
    const madeBy = `ref+generated://${name}`;
    next.values[madeBy] = { madeBy, parameters: '', content: value, createdAt };
    for (const id of landings.length > 0 ? landings : [referenceFieldId(madeBy)])
      fieldAt(id).slots.push({ values: [madeBy], owner: {}, presumed });
  }
  for (const [name, { draws, landings, loose }] of Object.entries(old.releases)) {
    const valuesOf = addValues(draws, next);
    const slots = Object.values(landings).flatMap((each) => each.slots);
    const readable = new Set(slots.flatMap(({ draw, around }) => (around.length > 0 ? draw : [])));
    for (const [id, each] of Object.entries(landings))
      fieldAt(id).slots.push(...slotsOf(each, valuesOf, (draw) => readable.has(draw), next));
    for (const [call, draw] of Object.entries(loose))
      for (const id of valuesOf(draw))
        fieldAt(callFieldId(name, call)).slots.push({ values: [id], owner: {}, presumed });
  }
  for (const id of old.rotated) fieldAt(id).isRotating = true;
  return next;
}

/** Returns the ids of the values that each draw has become, the newest first. */
function addValues(draws: z.infer<typeof release>['draws'], { values }: Ledger): (draw: string) => string[] {
  const ids = new Map<string, string[]>();
  for (const [draw, { function: madeBy, results }] of Object.entries(draws)) {
    const nature = natureOf(madeBy);
    const isSeries = !followsArguments(nature) && nature !== 'shuffle' && results.length > 1;
    const pieces = results.toSorted((a, b) => Number(a.input) - Number(b.input)).map(({ value }) => String(value));
    const each = (isSeries ? results.slice(0, 1) : results).map(({ input, value, createdAt, expiresAt }, index) => {
      const parameters = followsArguments(nature) ? input : '';
      values[`${draw}.${index}`] = { madeBy, parameters, content: isSeries ? pieces : value, createdAt, expiresAt };
      return `${draw}.${index}`;
    });
    ids.set(draw, each);
  }
  return (draw) => ids.get(draw) ?? [];
}

/** One slot for each draw, since the format did not say which of them touch; and one for the field's own text. */
function slotsOf(
  old: z.infer<typeof landing>,
  valuesOf: (draw: string) => string[],
  isReadElsewhere: (draw: string) => boolean,
  { values }: Ledger,
): LedgerSlot[] {
  const isCover = ({ draw, around }: (typeof old.slots)[number]): boolean => {
    const nature = natureOf(values[valuesOf(draw)[0] ?? '']?.madeBy ?? '');
    return around.length > 0 && (followsArguments(nature) || nature === 'shuffle');
  };
  // What cannot be read beside a hash, a shuffle or a certificate is what that was made from.
  const hidden = old.slots.some(isCover) ? old.slots.filter(({ around }) => around.length === 0) : [];
  const inputs = hidden.flatMap(({ draw }) => valuesOf(draw).slice(0, 1));
  const own = old.slots.filter((slot) => !hidden.includes(slot) || !isReadElsewhere(slot.draw));
  const slots = own.flatMap((slot) =>
    valuesOf(slot.draw).map((id, age): LedgerSlot => {
      const { site, entry, entryContent, around, isDormant } = slot;
      const owner = {
        source: site,
        entry: entry || undefined,
        entryContent: entryContent || undefined,
        context: around.join(' ') || undefined,
      };
      const isFormer = isDormant || age > 0 || hidden.includes(slot);
      return {
        values: [id],
        inputs: isCover(slot) && inputs.length > 0 ? inputs : undefined,
        owner,
        presumed,
        isDormant: isFormer || undefined,
      };
    }),
  );
  const isDrawn = slots.some((slot) => values[slot.values[0] ?? '']?.content === old.value?.trim());
  if (old.value === undefined || isDrawn) return slots;
  return [...slots, { values: [], text: old.value, isWholeField: true, owner: {}, presumed }];
}
