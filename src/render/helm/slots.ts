// The places in a chart's values that hold references.
import type { Failures } from '../../errors/error.ts';
import { type Found, foundIn, keepOnly, type Part } from '../../references/reference.ts';
import { scan } from '../../references/scan.ts';
import type { HelmParameter } from '../../sources/source.ts';
import { formatPath, mergeMaps, type Path, type ValueMap } from '../../yaml/value.ts';
import { type Readings, readFields, type Wanted } from '../read-fields.ts';
import type { Resolver } from '../resolver.ts';
import { fieldsOf, isOverridden, type Layer, rootOf } from './layers.ts';
import { parseParameterName, withValueAt } from './parameter-path.ts';

export interface Slot extends Wanted {
  owner: Layer | HelmParameter;
  path: Path;
  /** Undefined if something stronger replaces this value, so that it was not read. */
  readings?: Readings;
}

export interface ValueSources {
  layers: readonly Layer[];
  parameters: readonly HelmParameter[];
}

/** One parameter for each name, and one for each item of a `{list}` that holds references. */
export function normalizeParameters(parameters: readonly HelmParameter[]): HelmParameter[] {
  const last = new Map(parameters.map((parameter) => [parameter.name, parameter]));
  return [...last.values()].flatMap((parameter) => {
    const items = /^\{((?!").*ref\+.*)\}$/.exec(parameter.value)?.[1]?.split(/(?<!\\),/);
    return items?.map((value, index) => ({ ...parameter, name: `${parameter.name}[${index}]`, value })) ?? [parameter];
  });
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
    const parts: Part[] | undefined = scan(parameter.value, { avp: {} });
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

function overriddenSlots(slots: readonly Slot[], { layers, parameters }: ValueSources, failures: Failures): Set<Slot> {
  const overridden = new Set<Slot>();
  const owners = new Set(slots.map(({ owner }) => owner));
  const weakest = layers.findIndex((layer) => owners.has(layer));
  // A parameter with an index changes one item of a list, and leaves the others as they are.
  const paths = parameters
    .map(({ name, value }) => ({ path: parseParameterName(name), value }))
    .filter(({ path }) => path.every((step) => typeof step === 'string'));
  let stronger = paths.reduce((root, { path, value }) => withValueAt(root, path, value) as ValueMap, {} as ValueMap);

  for (let index = layers.length - 1; weakest >= 0 && index >= weakest; index--) {
    const layer = layers[index] as Layer;
    const scope = layer.defaults?.scope ?? [];
    for (const slot of slots)
      if (slot.owner === layer && isOverridden([...scope, ...slot.path], stronger)) overridden.add(slot);
    const root = index > weakest && failures.attempt(() => rootOf(layer), layer.name);
    if (root) stronger = mergeMaps(withValueAt({}, scope, root) as ValueMap, stronger);
  }
  return overridden;
}
