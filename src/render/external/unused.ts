import { Failures } from '../../errors/error.ts';
import type { Manifest } from '../../manifests/manifest.ts';
import { findFields } from '../../references/fields.ts';
import { type Found, foundIn } from '../../references/reference.ts';
import { overriddenSlots, type ValueSources } from '../helm/overrides.ts';
import { findSlots } from '../helm/slots.ts';
import type { Pass } from '../pass.ts';
import { showReference } from '../read-fields.ts';

/** The chart saw a reference in place of its value. If it never comes out, the chart may have hashed it as a password. */
export function noteUnusedReferences(manifests: readonly Manifest[], sources: ValueSources, { notify }: Pass): void {
  const slots = findSlots(sources, new Failures());
  if (slots.length === 0) return;
  const overridden = overriddenSlots(slots, sources, new Failures());
  const nameOf = ({ text }: Found): string => text.replace(/\+$/, '');
  const fields = manifests.flatMap(({ root }) => findFields(root, { avp: {} }));
  const printed = new Set(fields.flatMap(({ parts }) => foundIn(parts).map(nameOf)));
  for (const { parts, location } of slots.filter((slot) => !overridden.has(slot))) {
    for (const found of foundIn(parts).filter((each) => !printed.has(nameOf(each)))) {
      const place = [...location, showReference(found)].join(' > ');
      notify(`a reference does not reach the output, so the chart ignored it or computed with its text: ${place}`);
    }
  }
}
