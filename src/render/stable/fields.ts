// Rendered objects as a flat list of fields, each with a name that stays the same from one render to the next.
import type { Lookup } from '../../access/projects/lookup.ts';
import { formatJson, parseJson } from '../../lib/yaml/json.ts';
import { encodeBase64, utf8Text } from '../../lib/yaml/text.ts';
import type { Path, Value, ValueMap } from '../../lib/yaml/value.ts';
import { formatPath, isMap, mapAt, textAt, valueAt } from '../../lib/yaml/value.ts';
import { isCoreKind, type Manifest } from '../../syntax/manifests/manifest.ts';
import { isSecret, secretContent } from '../../syntax/manifests/secret.ts';
import { setField } from '../../syntax/references/fields.ts';

/** Starts the `value` of a key that is not valid UTF-8. */
const BINARY = '\0base64:';

export type ObjectName = Lookup;

export interface OutputField {
  manifest: Manifest;
  object: ValueMap;
  owner: ObjectName;
  /** A data key of a Secret or a ConfigMap, or else a path in which list items go by their names. */
  key: string;
  path: Path;
  /** Set for a data key, which a chart's `lookup` can read back. */
  holder?: 'Secret' | 'ConfigMap';
  /** Decoded, for a Secret. */
  value: string;
}

export function objectId({ kind, namespace, name }: Omit<ObjectName, 'apiVersion'>): string {
  return `${kind}/${namespace}/${name}`;
}

/** `KIND/NAMESPACE/NAME/KEY` */
export function fieldId({ owner, key }: Pick<OutputField, 'owner' | 'key'>): string {
  return `${objectId(owner)}/${key}`;
}

export function parseFieldId(id: string): { kind: string; namespace: string; name: string; key: string } {
  const [kind = '', namespace = '', name = '', ...key] = id.split('/');
  return { kind, namespace, name, key: key.join('/') };
}

export function nameOf(object: ValueMap, defaultNamespace: string): ObjectName {
  return {
    apiVersion: textAt(object, 'apiVersion') ?? '',
    kind: textAt(object, 'kind') ?? '',
    namespace: textAt(object, 'metadata', 'namespace') || defaultNamespace,
    name: String(mapAt(object, 'metadata').name ?? mapAt(object, 'metadata').generateName ?? ''),
  };
}

export function fieldsOfManifest(manifest: Manifest, defaultNamespace: string): OutputField[] {
  return manifest.objects.flatMap((object) => {
    const owner = nameOf(object, defaultNamespace);
    return fieldsOfObject(object).map((field) => ({ ...field, manifest, object, owner }));
  });
}

export type BareField = Pick<OutputField, 'key' | 'path' | 'holder' | 'value'>;

/**
 * The scalars of an object. The key of one is like `password` in a Secret, and like `.spec.replicas` elsewhere. With
 * `joinsLists`, a list whose items have no names is one field, as JSON, because a position in it shifts when an item is
 * put before it.
 */
export function fieldsOfObject(object: ValueMap, joinsLists = false): BareField[] {
  const fields: BareField[] = [];
  const visit = (node: Value, path: Path, named: Path): void => {
    if (isMap(node)) for (const [key, child] of Object.entries(node)) visit(child, [...path, key], [...named, key]);
    else if (Array.isArray(node)) {
      const names = itemNames(node);
      if (joinsLists && !names) fields.push({ key: `.${formatPath(named)}`, path, value: formatJson(node) });
      else
        for (const [index, item] of node.entries()) visit(item, [...path, index], [...named, names?.[index] ?? index]);
    } else fields.push({ key: `.${formatPath(named)}`, path, value: String(node ?? '') });
  };

  const holder = isSecret(object) ? 'Secret' : isCoreKind(object, 'ConfigMap') ? 'ConfigMap' : undefined;
  const { data, stringData, ...rest } = object;
  visit(holder ? rest : object, [], []);
  if (!holder) return fields;
  for (const [key, bytes] of Object.entries(secretContent(holder === 'Secret' ? object : { stringData: data ?? {} }))) {
    const section = Object.hasOwn(mapAt(stringData), key) ? 'stringData' : 'data';
    fields.push({ key, path: [section, key], holder, value: utf8Text(bytes) ?? BINARY + encodeBase64(bytes) });
  }
  return fields;
}

/** The bytes behind a field's `value`. */
export function bytesOf(value: string): Buffer {
  return isBinary(value) ? Buffer.from(value.slice(BINARY.length), 'base64') : Buffer.from(value);
}

export function isBinary(value: string): boolean {
  return value.startsWith(BINARY);
}

/** The field that holds an object's name. */
export const NAME_KEY = '.metadata.name';

export function holdsData({ apiVersion, kind }: ObjectName): boolean {
  return apiVersion === 'v1' && (kind === 'Secret' || kind === 'ConfigMap');
}

/** For messages: `the key password of Secret shop/db`. */
export function describeField(id: string): string {
  const { kind, namespace, name, key } = parseFieldId(id);
  return `the ${key.startsWith('.') ? 'field' : 'key'} ${key} of ${kind} ${namespace}/${name}`;
}

/** Gives a field another value. A `Manifest` that holds the object must then be marked as edited. */
export function writeField(object: ValueMap, { path, holder }: BareField, value: string): void {
  const isEncoded = holder === 'Secret' && path[0] === 'data';
  const isText = holder !== undefined || typeof valueAt(object, ...path) === 'string';
  setField(object, path, isEncoded ? encodeBase64(bytesOf(value)) : isText ? value : (parseJson(value) ?? value));
}

/** The names of a list's items, if each has one that no other has. */
function itemNames(list: Value[]): string[] | undefined {
  for (const key of ['name', 'username', 'user']) {
    const names = new Set(list.flatMap((item) => textAt(item, key) ?? []));
    if (names.size === list.length) return [...names].map((name) => `${key}=${name}`);
  }
  return undefined;
}
