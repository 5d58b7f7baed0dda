import { PurserError } from '../../lib/errors/error.ts';
import { isMap, type Path, type Value, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import { holdsMarker } from './markers.ts';
import { foundIn, type Part } from './reference.ts';
import { type ScanOptions, scan } from './scan.ts';

/** A string, somewhere in a tree, that holds references. */
export interface FieldWithReferences {
  path: Path;
  parts: Part[];
}

/** Every string below `root` that holds references. One in a map key is returned as a faulty reference. */
export function findFields(root: ValueMap, options: ScanOptions): FieldWithReferences[] {
  const fields: FieldWithReferences[] = [];
  const visit = (holder: ValueMap | Value[], above: Path): void => {
    for (const [step, value] of Array.isArray(holder) ? holder.entries() : Object.entries(holder)) {
      if (typeof step === 'string' && holdsMarker(step)) {
        const found = foundIn(scan(step, { avp: {}, isKapitanOnly: options.isKapitanOnly }) ?? []);
        const parts = found.map((part) => ({ ...part, reference: inKey() }));
        if (parts.length > 0) fields.push({ path: [...above, step], parts });
      }
      if (Array.isArray(value) || isMap(value)) visit(value, [...above, step]);
      const parts = typeof value === 'string' && scan(value, options);
      if (parts) fields.push({ path: [...above, step], parts });
    }
  };
  visit(root, []);
  return fields;
}

function inKey(): PurserError {
  return new PurserError(
    'reference',
    'a reference cannot be a key',
    'Move it into a value, or quote the text around it.',
  );
}

/** Stores `value` at `path`, or with undefined removes what is there. Remove from a list last to first. */
export function setField(root: ValueMap, path: Path, value: Value | undefined): void {
  const holder = valueAt(root, ...path.slice(0, -1)) as ValueMap | Value[];
  const step = path[path.length - 1] as string | number;
  if (value !== undefined) (holder as ValueMap)[step] = value;
  else if (Array.isArray(holder)) holder.splice(step as number, 1);
  else delete holder[step];
}
