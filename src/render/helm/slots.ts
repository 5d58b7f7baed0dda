// The places in a chart's values that hold references.
import type { Failures } from '../../errors/error.ts';
import { type Found, foundIn, keepOnly } from '../../references/reference.ts';
import { scan } from '../../references/scan.ts';
import type { HelmParameter } from '../../sources/source.ts';
import { formatPath, mergeMaps, type Path, type ValueMap } from '../../yaml/value.ts';
import { type Readings, readFields, type Wanted } from '../read-fields.ts';
import type { Resolver } from '../resolver.ts';
import { fieldsOf, isOverridden, type Layer, rootOf } from './layers.ts';
import { parseParameterName, withValueAt } from './parameters.ts';

export interface Slot extends Wanted {
  owner: Layer | HelmParameter;
  path: Path;
  /** Undefined if something stronger replaces this value, so that it was not read. */
  readings?: Readings;
}

export interface ValueSources {
  layers: readonly Layer[];
  parameters: readonly HelmParameter[];
  fileParameters: readonly { name: string }[];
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

/** Reads the references that `isWanted` accepts and that nothing overrides. The rest go to Helm as text. */
export async function readSlots(
  found: readonly Slot[],
  sources: ValueSources,
  isWanted: (found: Found) => boolean,
  resolver: Resolver,
  failures: Failures,
): Promise<Slot[]> {
  const slots = found
    .map((slot) => ({ ...slot, parts: keepOnly(slot.parts, isWanted) }))
    .filter(({ parts }) => foundIn(parts).length > 0);
  const overridden = overriddenSlots(slots, sources, failures);
  const effective = slots.filter((slot) => !overridden.has(slot));
  const results = await readFields(effective, resolver, failures);
  failures.throwIfAny();
  for (const [index, slot] of effective.entries()) slot.readings = results[index] as Readings;
  return slots;
}

function overriddenSlots(slots: readonly Slot[], sources: ValueSources, failures: Failures): Set<Slot> {
  const { layers, parameters, fileParameters } = sources;
  const isReplacedByFile = ({ path }: Slot): boolean =>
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
    const isReplaced = ({ path }: Slot): boolean =>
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

function startsWith(path: Path, prefix: Path): boolean {
  return prefix.length > 0 && prefix.every((step, index) => step === path[index]);
}
