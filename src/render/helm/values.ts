// Turns values whose references have been read into what Helm is given.

import { Failures } from '../../lib/errors/error.ts';
import { formatJson } from '../../lib/yaml/json.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';
import { isMap, mergeMaps, type Path, type Value, valueAt } from '../../lib/yaml/value.ts';
import { asBytes, asValue } from '../../syntax/references/content.ts';
import { setField } from '../../syntax/references/fields.ts';
import { fill } from '../../syntax/references/fill.ts';
import { dataMayPassForReference } from '../../syntax/references/markers.ts';
import type { Content } from '../../syntax/references/reference.ts';
import type { Datum } from '../exposure.ts';
import { locate, showReference } from '../read-fields.ts';
import type { HelmSource } from '../source.ts';
import { type Layer, rootOf } from './layers.ts';
import type { ValueSources } from './overrides.ts';
import { withValueAt } from './parameters.ts';
import type { HelmValues } from './run/template.ts';
import type { ReadSlot } from './slots.ts';

export interface ValueDatum extends Datum {
  /** A key, or part of a value file that is no secret: the chart may paste it as YAML, like values from Git. */
  mayBeYaml?: boolean;
}

/** Sees each piece of data on its way into Helm, and may return a stand-in for it. */
export type Inspector = (datum: ValueDatum) => string | undefined;

export function buildValues(
  sources: ValueSources,
  slots: readonly ReadSlot[],
  source: HelmSource,
  inspect: Inspector,
): HelmValues {
  const failures = new Failures();
  const defaults = new Map<string, string>();
  const files: string[] = [];
  for (const layer of sources.layers) {
    const text = resolvedText(
      layer,
      slots.filter(({ owner }) => owner === layer),
      inspect,
      failures,
    );
    if (!layer.defaults) files.push(text ?? layer.text ?? '');
    else if (text !== undefined) defaults.set(layer.defaults.path, text);
  }

  const fileParameters: { name: string; content: Buffer }[] = [];
  const parameters = sources.parameters.filter((parameter) => {
    const slot = slots.find(({ owner }) => owner === parameter);
    if (!slot) return true;
    failures.attempt(
      () => {
        const content = fillSlot(slot, inspect);
        if (content === undefined) return;
        // `--set-file` carries any bytes, but only as a string. Other types go into one more value file.
        const isText = parameter.forceString || typeof content === 'string' || Buffer.isBuffer(content);
        if (isText) fileParameters.push({ name: parameter.name, content: asBytes(content) });
        else files.push(fileThatSets(slot.path, asValue(content), files));
      },
      ...locate(slot),
    );
    return false;
  });
  failures.throwIfAny();
  return { defaults, files, parameters, fileParameters: [...fileParameters, ...source.fileParameters] };
}

/** The layer as JSON, in which no string can be taken for another type; undefined if it can go as it was written. */
function resolvedText(layer: Layer, slots: ReadSlot[], inspect: Inspector, failures: Failures): string | undefined {
  if (layer.stored) {
    const { isSecret } = layer.stored;
    return formatJson(admit(rootOf(layer), { isSecret, source: layer.name, mayBeYaml: !isSecret }, inspect) as Value);
  }
  if (slots.length === 0) return undefined;
  const root = structuredClone(rootOf(layer));
  for (const slot of slots.reverse()) {
    failures.attempt(
      () => {
        const content = fillSlot(slot, inspect);
        setField(root, slot.path, content === undefined ? undefined : asValue(content));
      },
      ...locate(slot),
    );
  }
  return formatJson(root);
}

function fillSlot({ parts, readings }: ReadSlot, inspect: Inspector): Content | undefined {
  return fill(parts, (found) => {
    const resolved = readings.get(found);
    return resolved && admit(resolved.content, { isSecret: resolved.isSecret, source: showReference(found) }, inspect);
  });
}

function admit(content: Content, about: Omit<ValueDatum, 'bytes'>, inspect: Inspector): Content {
  if (Array.isArray(content)) return content.map((item) => admit(item, about, inspect) as Value);
  if (isMap(content)) {
    const admitKey = (key: string): string =>
      (dataMayPassForReference(key) &&
        inspect({ ...about, isSecret: false, mayBeYaml: true, bytes: Buffer.from(key) })) ||
      key;
    return Object.fromEntries(
      Object.entries(content).map(([key, item]) => [admitKey(key), admit(item, about, inspect) as Value]),
    );
  }
  if (content === null || typeof content === 'boolean') return content;
  // Helm would round it to a float.
  if (typeof content === 'bigint') return admit(String(content), about, inspect);
  const standIn = inspect({ ...about, bytes: asBytes(content) });
  if (standIn === undefined) return content;
  return typeof content === 'number' ? 1 : standIn;
}

/** A value file replaces a list whole, so a path with an index starts from the list in the files below. */
function fileThatSets(path: Path, value: Value, below: readonly string[]): string {
  const listAt = path.findIndex((step) => typeof step === 'number');
  if (listAt < 0) return formatJson(withValueAt({}, path, value));
  const merged = below
    .flatMap((text) => parseYaml(text))
    .filter(isMap)
    .reduce(mergeMaps, {});
  const list = withValueAt(valueAt(merged, ...path.slice(0, listAt)), path.slice(listAt), value);
  return formatJson(withValueAt({}, path.slice(0, listAt), list));
}
