// The places in a chart's values that hold references.
import type { Failures } from '../../lib/errors/error.ts';
import { formatPath } from '../../lib/yaml/value.ts';
import { type Found, foundIn, keepOnly } from '../../syntax/references/reference.ts';
import { scan } from '../../syntax/references/scan.ts';
import { type Readings, readFields, type Wanted } from '../read-fields.ts';
import type { Resolver } from '../resolver.ts';
import { fieldsOf } from './layers.ts';
import { overriddenSlots, type Placed, type ValueSources } from './overrides.ts';
import { parseParameterName } from './parameters.ts';

export type Slot = Wanted & Placed;

export interface ReadSlot extends Slot {
  readings: Readings;
}

export function findSlots({ layers, parameters }: ValueSources, failures: Failures): Slot[] {
  const inLayers = layers.flatMap((layer) =>
    (failures.attempt(() => fieldsOf(layer), layer.name) ?? []).map(({ path, parts }) => ({
      owner: layer,
      path,
      parts,
      location: [layer.name, formatPath(path)],
    })),
  );
  const inParameters = parameters.flatMap((parameter) => {
    // The text around a reference is in the syntax of `--set`, where a backslash escapes.
    const parts = scan(parameter.value, { avp: {} })?.map((part) =>
      typeof part === 'string' ? part.replace(/\\(.)/gs, '$1') : part,
    );
    return parts
      ? [
          {
            owner: parameter,
            path: parseParameterName(parameter.name),
            parts,
            location: [`the parameter ${parameter.name}`],
          },
        ]
      : [];
  });
  return [...inLayers, ...inParameters];
}

/**
 * Reads the references that `isWanted` accepts and that nothing overrides. The rest go to Helm as text, so one that
 * reaches the output after all is resolved there.
 */
export async function readSlots(
  found: readonly Slot[],
  sources: ValueSources,
  isWanted: (found: Found) => boolean,
  resolver: Resolver,
  failures: Failures,
): Promise<ReadSlot[]> {
  const slots = found
    .map((slot) => ({ ...slot, parts: keepOnly(slot.parts, isWanted) }))
    .filter(({ parts }) => foundIn(parts).length > 0);
  const overridden = overriddenSlots(slots, sources, failures);
  const effective = slots.filter((slot) => !overridden.has(slot));
  const results = await readFields(effective, resolver, failures);
  failures.throwIfAny();
  return effective.map((slot, index) => ({ ...slot, readings: results[index] as Readings }));
}
