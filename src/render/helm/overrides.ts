// A reference that stronger values replace is not read: the default for one environment may name a secret that
// another may not see.

import { type Failures, PurserError } from '../../lib/errors/error.ts';
import { isMap, mergeMaps, type Path, startsWith, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import { soleReference } from '../../syntax/references/fill.ts';
import type { Reference } from '../../syntax/references/reference.ts';
import { scan } from '../../syntax/references/scan.ts';
import type { HelmParameter } from '../source.ts';
import { type Layer, rootOf } from './layers.ts';
import { parseParameterName, withValueAt } from './parameters.ts';

export interface ValueSources {
  layers: readonly Layer[];
  parameters: readonly HelmParameter[];
  fileParameters: readonly { name: string }[];
}

export interface Placed {
  owner: Layer | HelmParameter;
  path: Path;
}

export function overriddenSlots<Place extends Placed>(
  slots: readonly Place[],
  sources: ValueSources,
  failures: Failures,
): Set<Place> {
  const { layers, parameters, fileParameters } = sources;
  const isReplacedByFile = ({ path }: Placed): boolean =>
    fileParameters.some(({ name }) => startsWith(path, parseParameterName(name)));
  const overridden = new Set(slots.filter((slot) => !('defaults' in slot.owner) && isReplacedByFile(slot)));
  const owners = new Set(slots.map(({ owner }) => owner));
  const weakest = layers.findIndex((layer) => owners.has(layer));
  const assigned = [...parameters, ...fileParameters.map(({ name }) => ({ name, value: '' }))].map(
    ({ name, value }) => ({
      path: parseParameterName(name),
      value,
    }),
  );
  // A parameter with an index changes one item of a value file's list, but replaces a chart's own list whole.
  const items = assigned.filter(({ path }) => path.some((step) => typeof step === 'number'));
  const withAll = (root: ValueMap, list: typeof assigned): ValueMap =>
    list.reduce((result, { path, value }) => withValueAt(result, path, value) as ValueMap, root);
  let stronger = withAll(
    {},
    assigned.filter((each) => !items.includes(each)),
  );

  for (let index = layers.length - 1; weakest >= 0 && index >= weakest; index--) {
    const layer = layers[index] as Layer;
    const scopes = layer.defaults?.scopes ?? [[]];
    const above = layer.defaults ? withAll(stronger, items) : stronger;
    const isReplaced = ({ path }: Placed): boolean =>
      scopes.every(
        (scope) => isOverridden([...scope, ...path], above) || (path[0] === 'global' && isOverridden(path, above)),
      ) ||
      (!layer.defaults &&
        items.some((item) => startsWith(path, item.path) && isOverridden(['item'], { item: item.value })));
    for (const slot of slots) if (slot.owner === layer && isReplaced(slot)) overridden.add(slot);

    const root = index > weakest && failures.attempt(() => rootOf(layer), layer.name);
    for (const scope of root ? scopes : [])
      stronger = mergeMaps(withValueAt({}, scope, root || {}) as ValueMap, stronger);
  }
  return overridden;
}

/** Whether `stronger` replaces what stands at `path`. */
function isOverridden(path: Path, stronger: ValueMap): boolean {
  for (let length = 1; length <= path.length; length++) {
    const value = valueAt(stronger, ...path.slice(0, length));
    if (value === undefined) return false;
    if (isMap(value)) continue;
    const reference = typeof value === 'string' ? soleReference(scan(value, { avp: {} }) ?? [])?.reference : undefined;
    // What a reference yields may be absent, or a map that merges with what is below it.
    return !reference || (length === path.length && isSingleValue(reference));
  }
  return false;
}

function isSingleValue(reference: Reference | PurserError): boolean {
  if (reference instanceof PurserError) return true;
  return (
    !reference.isOptional &&
    (reference.key.length > 0 || /^v1(\/[^/]+){4}$/.test(reference.path) || reference.store === 'generated')
  );
}
