/** Computes the entry for `key` once. With promises as entries, concurrent callers share one attempt. */
export function memo<Key, Entry>(entries: Map<Key, Entry>, key: Key, compute: () => Entry): Entry {
  if (!entries.has(key)) entries.set(key, compute());
  return entries.get(key) as Entry;
}

/** A function that calls `compute` the first time, and repeats its result after that. */
export function once<Result>(compute: () => Result): () => Result {
  const results = new Map<null, Result>();
  return () => memo(results, null, compute);
}
