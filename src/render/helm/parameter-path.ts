import { isMap, type Path, type Value, type ValueMap, valueAt } from '../../yaml/value.ts';

/** The path that a `--set` name stands for: `a.b[0].c`, with `\.` for a dot in a key. */
export function parseParameterName(name: string): Path {
  return [...name.matchAll(/\[(\d{1,4})\]|((?:\\.|[^.[\\])+)/g)].map(([, index, key = '']) =>
    index === undefined ? key.replace(/\\(.)/g, '$1') : Number(index),
  );
}

/** `node` with `value` at `path`, as `--set` would leave it. */
export function withValueAt(node: Value | undefined, [step, ...rest]: Path, value: Value): Value {
  if (step === undefined) return value;
  const child = withValueAt(valueAt(node, step), rest, value);
  if (typeof step === 'string') return { ...(isMap(node) ? node : {}), [step]: child } satisfies ValueMap;
  const items = Array.isArray(node) ? node : [];
  return Array.from({ length: Math.max(items.length, step + 1) }, (_, index) =>
    index === step ? child : (items[index] ?? null),
  );
}
