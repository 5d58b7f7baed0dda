// Go's parser applies `<<` where it stands, so it overrides the keys above it. js-yaml lets every explicit key win.
// So each `<<` is read as a mark of its own, and applied here.
import { PurserError } from '../errors/error.ts';
import { isMap, type Value } from './value.ts';

const MARK = `<<${Math.random()}:`;
let marks = 0;

export function newMergeMark(): string {
  return MARK + marks++;
}

/** A copy of `node` with its merges applied. In it no alias shares a node, or changing one would change both. */
export function applyMerges(node: Value): Value {
  if (typeof node === 'string') return node.startsWith(MARK) ? '<<' : node;
  if (Array.isArray(node)) return node.map(applyMerges);
  if (!isMap(node)) return node;

  const entries = Object.entries(node).flatMap(([key, child]): [string, Value][] => {
    if (!key.startsWith(MARK)) return [[key, applyMerges(child)]];
    // An object forgets where a key such as "80" stood. Such a key is taken to follow the merge, as is usual.
    return mergedEntries(child).filter(([name]) => !(/^\d+$/.test(name) && Object.hasOwn(node, name)));
  });
  return Object.fromEntries(entries);
}

/** In a list of maps, the first wins. */
function mergedEntries(source: Value): [string, Value][] {
  const maps = [applyMerges(source)].flat().reverse();
  if (maps.every(isMap)) return maps.flatMap((map) => Object.entries(map));
  throw new PurserError('input', 'invalid YAML: a merge key (<<) is given something other than maps', 'Correct it.');
}
