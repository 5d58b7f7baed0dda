/** JSON's data model, with bigint for integers that a number cannot hold exactly. */
export type Value = null | boolean | number | bigint | string | Value[] | ValueMap;
export type ValueMap = { [key: string]: Value };
export type Path = readonly (string | number)[];

export function isMap(value: unknown): value is ValueMap {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Uint8Array);
}

/** The value at `path`. Inherited properties, such as `constructor`, are not keys. */
export function valueAt(root: Value | undefined, ...path: Path): Value | undefined {
  let node = root;
  for (const step of path) {
    if (typeof node !== 'object' || node === null || !Object.hasOwn(node, step)) return undefined;
    if (Array.isArray(node) && step === 'length') return undefined;
    node = (node as ValueMap)[step];
  }
  return node;
}

export function textAt(root: Value | undefined, ...path: Path): string | undefined {
  const value = valueAt(root, ...path);
  return typeof value === 'string' ? value : undefined;
}

/** The map at `path`, or an empty one. */
export function mapAt(root: Value | undefined, ...path: Path): ValueMap {
  const value = valueAt(root, ...path);
  return isMap(value) ? value : {};
}

/** The list at `path`, or an empty one. */
export function listAt(root: Value | undefined, ...path: Path): Value[] {
  const value = valueAt(root, ...path);
  return Array.isArray(value) ? value : [];
}

export function mapValues<From, To>(
  map: Readonly<Record<string, From>>,
  convert: (value: From, key: string) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(map).map(([key, value]) => [key, convert(value, key)]));
}

/** Maps merge key by key; anything else replaces. This is how Helm merges value files. */
export function mergeMaps(lower: ValueMap, upper: ValueMap): ValueMap {
  const merged = mapValues(upper, (value, key) => {
    const below = valueAt(lower, key);
    return isMap(below) && isMap(value) ? mergeMaps(below, value) : value;
  });
  return { ...lower, ...merged };
}

/** A path as people write it: `spec.containers[0].image`, `data["tls.key"]`. */
export function formatPath(path: Path): string {
  return path
    .map((step) => (typeof step === 'string' && /^[\w-]+$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`))
    .join('')
    .replace(/^\./, '');
}

/** Whether `path` leads through `prefix`, which must not be empty. */
export function startsWith(path: Path, prefix: Path): boolean {
  return prefix.length > 0 && prefix.every((step, index) => step === path[index]);
}

/** Every scalar below `root`, with its path. */
export function* scalars(root: Value, path: Path = []): Generator<[Path, Value]> {
  if (Array.isArray(root)) {
    for (const [index, item] of root.entries()) yield* scalars(item, [...path, index]);
  } else if (isMap(root)) {
    for (const [key, item] of Object.entries(root)) yield* scalars(item, [...path, key]);
  } else {
    yield [path, root];
  }
}

/** A copy of `root` with every string passed through `convert`. */
export function mapStrings(root: Value, convert: (text: string) => string): Value {
  if (typeof root === 'string') return convert(root);
  if (Array.isArray(root)) return root.map((item) => mapStrings(item, convert));
  return isMap(root) ? mapValues(root, (item) => mapStrings(item, convert)) : root;
}
