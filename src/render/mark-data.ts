// Behind the gateway, the output of another plugin is searched for references. If Purser printed that output, its values
// would be resolved a second time. So a key whose value looks like a reference is listed in `purser/ignore-keys`.

import { Failures, PurserError } from '../lib/errors/error.ts';
import { mapAt } from '../lib/yaml/value.ts';
import { annotation, IGNORE_KEYS, isUnderIgnoredKey } from '../syntax/manifests/exempt.ts';
import type { Manifest } from '../syntax/manifests/manifest.ts';
import { holdsMarker } from '../syntax/references/markers.ts';
import { foundIn } from '../syntax/references/reference.ts';
import { collectFields, type ManifestField } from './collect.ts';

/**
 * Whatever looks like a reference in a finished render is data, unless the render leaves some for the gateway.
 * `readWritten` then gives the manifests as they were written.
 */
export async function markData(manifests: Manifest[], readWritten?: () => Promise<Manifest[]>): Promise<void> {
  const fields = asGatewayFinds(manifests);
  if (fields.length === 0) return;
  const written = (await readWritten?.()) ?? [];
  const authored = new Set(asGatewayFinds(written).flatMap((field) => placesOf(field, written)));
  const isAuthored = (field: ManifestField): boolean[] => placesOf(field, manifests).map((at) => authored.has(at));

  for (const field of fields.filter((each) => isAuthored(each).includes(false))) ignoreKeyOf(field);
  const failures = new Failures();
  for (const field of fields) {
    if (isAuthored(field).includes(true) && isUnderIgnoredKey(field.object, field.path))
      failures.add(sharedKey(), ...field.location);
  }
  failures.throwIfAny();
}

function asGatewayFinds(manifests: Manifest[]): ManifestField[] {
  return collectFields(manifests, { isAvp: false }, new Failures());
}

/** Each reference in the field, with where it stands. */
function placesOf({ manifest, object, path, parts }: ManifestField, all: Manifest[]): string[] {
  const place = [all.indexOf(manifest), manifest.objects.indexOf(object), path];
  return foundIn(parts).map(({ text }) => JSON.stringify([place, text]));
}

/** Lists the innermost key that the annotation can hold. A key may itself be stored text that looks like a reference. */
function ignoreKeyOf({ manifest, object, path, location }: ManifestField): void {
  if (isUnderIgnoredKey(object, path)) return;
  const key = path.findLast((step) => typeof step === 'string' && /^[\w./-]+$/.test(step) && !holdsMarker(step));
  if (key === undefined) {
    const message = 'a stored value looks like a reference, under a key that cannot be marked as data';
    throw new PurserError('value', message, 'Rename the key.', location);
  }
  const metadata = mapAt(object, 'metadata');
  const keys = [annotation(object, IGNORE_KEYS), key].filter(Boolean).join(',');
  object.metadata = { ...metadata, annotations: { ...mapAt(metadata, 'annotations'), [IGNORE_KEYS]: keys } };
  manifest.markEdited();
}

function sharedKey(): PurserError {
  return new PurserError(
    'value',
    'a stored value looks like a reference, and has the same key as a reference that is left for the gateway',
    'Give the two different keys, or put them into different objects.',
  );
}
