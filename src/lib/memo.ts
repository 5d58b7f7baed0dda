/** A `Map` or a `WeakMap`. */
type Entries<Key, Entry> = Pick<Map<Key, Entry>, 'has' | 'get'> & { set(key: Key, entry: Entry): unknown };

/** Computes the entry for `key` once. With promises as entries, concurrent callers share one attempt. */
export function memo<Key, Entry>(entries: Entries<Key, Entry>, key: Key, compute: () => Entry): Entry {
  if (!entries.has(key)) entries.set(key, compute());
  return entries.get(key) as Entry;
}

/** A function that calls `compute` the first time, and repeats its result after that. */
export function once<Result>(compute: () => Result): () => Result {
  const results = new Map<null, Result>();
  return () => memo(results, null, compute);
}

/** The items by key, in their order. An item with several keys is in each of those groups. */
export function groupBy<Item, Key>(items: Iterable<Item>, keysOf: (item: Item) => Key | Key[]): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items)
    for (const key of new Set([keysOf(item)].flat() as Key[])) memo(groups, key, () => []).push(item);
  return groups;
}
