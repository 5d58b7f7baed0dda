// Rendered objects as a flat list of fields, each with a name that stays the same from one render to the next.
import { isCoreKind, type Manifest } from '../manifests/manifest.ts';
import { isSecret, secretContent } from '../manifests/secret.ts';
import { encodeBase64, utf8Text } from '../yaml/text.ts';
import { formatPath, isMap, mapAt, type Path, textAt, type Value, type ValueMap } from '../yaml/value.ts';

const BINARY = '\0base64:';

export interface ObjectName {
  apiVersion: string;
  kind: string;
  namespace: string;
  name: string;
}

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

export function secretFields(manifests: readonly Manifest[], defaultNamespace: string): OutputField[] {
  const candidates = manifests.filter((manifest) => manifest.mayHold('Secret'));
  return candidates
    .flatMap((manifest) => fieldsOfManifest(manifest, defaultNamespace))
    .filter(({ holder }) => holder === 'Secret');
}

type BareField = Pick<OutputField, 'key' | 'path' | 'holder' | 'value'>;

export function fieldsOfObject(object: ValueMap): BareField[] {
  const fields: BareField[] = [];
  const visit = (node: Value, path: Path, named: Path): void => {
    if (isMap(node)) for (const [key, child] of Object.entries(node)) visit(child, [...path, key], [...named, key]);
    else if (Array.isArray(node))
      for (const [index, item] of node.entries()) visit(item, [...path, index], [...named, itemName(node, index)]);
    else fields.push({ key: `.${formatPath(named)}`, path, value: String(node ?? '') });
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
  return value.startsWith(BINARY) ? Buffer.from(value.slice(BINARY.length), 'base64') : Buffer.from(value);
}

export function isBinary(value: string): boolean {
  return value.startsWith(BINARY);
}

/** An item keeps its identity when another is put before it, if it has a name that no other item has. */
function itemName(list: Value[], index: number): string | number {
  for (const key of ['name', 'username', 'user']) {
    const name = textAt(list[index], key);
    if (name !== undefined && list.every((item, at) => at === index || textAt(item, key) !== name))
      return `${key}=${name}`;
  }
  return index;
}
