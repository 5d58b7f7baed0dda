import { Failures, PurserError } from '../../lib/errors/error.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import { findFields } from '../../syntax/references/fields.ts';
import { type FoundReference, foundIn } from '../../syntax/references/reference.ts';
import { findValueFields, overriddenFields, type ValueSources } from '../helm/chart-values.ts';
import { showReference } from '../read-fields.ts';

/** The chart saw a reference in place of its value. If it never comes out, the chart may have hashed it as a password. */
export function refuseUnusedReferences(manifests: readonly Manifest[], sources: ValueSources): void {
  const slots = findValueFields(sources, new Failures());
  if (slots.length === 0) return;
  const overridden = overriddenFields(slots, sources, new Failures());
  const nameOf = ({ text }: FoundReference): string => text.replace(/\+$/, '');
  const fields = manifests.flatMap(({ root }) => findFields(root, { avp: {} }));
  const printed = new Set(fields.flatMap(({ parts }) => foundIn(parts).map(nameOf)));
  const failures = new Failures();
  for (const { parts, location } of slots.filter((slot) => !overridden.has(slot))) {
    for (const found of foundIn(parts).filter((each) => !printed.has(nameOf(each)))) {
      failures.add(unused(), ...location, showReference(found));
    }
  }
  failures.throwIfAny();
}

function unused(): PurserError {
  return new PurserError(
    'value',
    'this reference never reaches the output, so the chart ignored it or computed with its text',
    'If a template must compute with the value, use plain output. If it is not needed, remove it, or set the option ' +
      'allowUnused (--allow-unused).',
  );
}
