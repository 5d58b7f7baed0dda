// A chart that hands a reference on to a child sees only its text. What it computes from that, such as a hash, is wrong.
import { Failures, PurserError } from '../../lib/errors/error.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import { type Found, foundIn, keepOnly, type Part } from '../../syntax/references/reference.ts';
import { scan } from '../../syntax/references/scan.ts';
import { showReference } from '../read-fields.ts';
import { fieldsOfManifest } from '../stable/fields.ts';
import type { ReadSlot, Slot } from './slots.ts';

/** Runs the chart with only `slots` filled in. Undefined if it fails. */
export type Probe = (slots: readonly ReadSlot[]) => Promise<Manifest[] | undefined>;

/** Too long for bcrypt, whose salted hashes could not be compared otherwise. */
const OTHER_PATH = 'Another0'.repeat(12);
const BCRYPT_HASH = /\$2[aby]\$\d\d\$[\w./]{53}/g;

/** Throws if `unresolved` would be any different, references aside, with other references in place of `handedOn`. */
export async function refuseComputedUses(
  handedOn: ReadonlySet<string>,
  slots: readonly Slot[],
  unresolved: readonly Manifest[],
  probe: Probe,
): Promise<void> {
  const disguised = slots.flatMap((slot) => {
    const parts = keepOnly(slot.parts, ({ text, reference }) => handedOn.has(text) && !(reference instanceof Error));
    const readings = new Map(foundIn(parts).map((found) => [found, { content: another(found), isSecret: false }]));
    return readings.size > 0 ? [{ ...slot, parts, readings }] : [];
  });
  if (disguised.length === 0) return;
  const references = new Set(disguised.flatMap(({ parts }) => foundIn(parts).map(showReference)));
  const twin = await probe(disguised);
  if (!twin) throw computed().at([...references].join(', '));

  const [first, other] = [withoutReferences(unresolved), withoutReferences(twin)];
  const differing = [...new Set([...first.keys(), ...other.keys()])].filter((at) => first.get(at) !== other.get(at));
  if (differing.length === 0) return;
  // What is random differs anyway.
  const again = withoutReferences((await probe([])) ?? unresolved);
  const failures = new Failures();
  for (const place of differing.filter((at) => first.get(at) === again.get(at)))
    failures.add(computed(), place.split('\0', 1)[0] ?? '', [...references].join(', '));
  failures.throwIfAny();
}

function another({ text }: Found): string {
  if (text.startsWith('<')) return `<path:${OTHER_PATH}#key>`;
  if (text.startsWith('?')) return `?{vaultkv:${OTHER_PATH}}`;
  return `ref+other://${OTHER_PATH}${text.endsWith('+') ? '+' : ''}`;
}

/** Each field by its place, without references, salts and the line breaks that follow from a reference's length. */
function withoutReferences(manifests: readonly Manifest[]): Map<string, string> {
  const write = (parts: readonly Part[]): string =>
    parts.map((part) => (typeof part === 'string' ? part : 'parts' in part ? write(part.parts) : '\0')).join('');
  const plain = (text: string): string =>
    write(scan(text, { avp: {} }) ?? [text])
      .replace(BCRYPT_HASH, '')
      .replace(/\s+/g, ' ');
  return new Map(
    manifests.flatMap((manifest, index) =>
      fieldsOfManifest(manifest, '').map(({ object, key, value }) => [
        [manifest.origin, index, manifest.objects.indexOf(object), key].join('\0'),
        plain(value),
      ]),
    ),
  );
}

function computed(): PurserError {
  return new PurserError(
    'reference',
    'the chart hands a reference on to a child Application, and also computes something from its text',
    "For the chart's own use, add a value with the reference spelled differently: end it with +.",
  );
}
