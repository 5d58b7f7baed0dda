// References among `valueFiles`. The repo-server reads only files, so their documents join the inline values.
import { PurserError } from '../../../lib/errors/error.ts';
import { decodeFile } from '../../../lib/yaml/text.ts';
import { formatPath, isMap, mergeMaps, type Path, type ValueMap, valueAt } from '../../../lib/yaml/value.ts';
import { rootOf, valueFileReference } from '../../../render/helm/layers.ts';
import { showReference } from '../../../render/read-fields.ts';
import { asBytes } from '../../../syntax/references/content.ts';
import { holdsMarker } from '../../../syntax/references/markers.ts';
import type { StoredContent } from '../../../syntax/references/reference.ts';
import type { Inputs } from './inputs.ts';

export function isValuesFrom(entry: string): boolean {
  return holdsMarker(entry, 0);
}

/** The documents that the references among `entries` name, weakest first, as the repo-server may see them. */
export async function readValuesFrom(entries: readonly string[], inputs: Inputs): Promise<ValueMap[]> {
  const first = entries.findIndex(isValuesFrom);
  if (first < 0) return [];
  const lateFile = entries.slice(first).find((entry) => !isValuesFrom(entry));
  if (lateFile !== undefined) {
    const message = `the gateway cannot keep this order: a reference outranks every file, and ${lateFile} comes after one`;
    inputs.failures.add(new PurserError('input', message, 'List the files first, or use the plugin.'), 'valueFiles');
    return [];
  }
  const documents = await Promise.all(entries.slice(first).map((entry) => readDocument(entry, inputs)));
  return documents.filter((document) => document !== undefined);
}

async function readDocument(entry: string, inputs: Inputs): Promise<ValueMap | undefined> {
  const found = inputs.failures.attempt(() => valueFileReference(inputs.scanExpanded(entry) ?? []), 'valueFiles');
  if (!found) return undefined;
  try {
    const resolved = await inputs.read(found);
    if (!resolved) return undefined;
    const { content, isSecret } = resolved;
    const document: StoredContent = isMap(content)
      ? content
      : rootOf({ name: entry, text: decodeFile(asBytes(content)) });
    return inputs.disguise(found, { content: document, isSecret }) as ValueMap;
  } catch (error) {
    inputs.failures.add(error, 'valueFiles', showReference(found));
    return undefined;
  }
}

/**
 * Merges documents as Helm would. If one replaces a map and a later one starts it again, the merged result would
 * bring back what the files below hold there.
 */
export function mergeInOrder(documents: readonly ValueMap[], hasFilesBelow: boolean): ValueMap {
  return documents.reduce((lower, upper) => {
    const path = hasFilesBelow && restartedMap(lower, upper, []);
    if (!path) return mergeMaps(lower, upper);
    const message =
      'the gateway cannot keep this order: one document replaces this map, and a later one fills it again';
    throw new PurserError('input', message, 'Remove the replacement, or use the plugin.', [
      'valueFiles',
      formatPath(path),
    ]);
  });
}

function restartedMap(lower: ValueMap, upper: ValueMap, above: Path): Path | undefined {
  for (const [key, value] of Object.entries(upper)) {
    const below = valueAt(lower, key);
    if (!isMap(value) || below === undefined) continue;
    const path = isMap(below) ? restartedMap(below, value, [...above, key]) : [...above, key];
    if (path) return path;
  }
  return undefined;
}
