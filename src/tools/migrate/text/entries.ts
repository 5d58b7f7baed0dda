// Where the entries of a map or a list stand in a text, to the character.
import { isCollection, isMap, isPair, isScalar, type ParsedNode, type YAMLMap, type YAMLSeq } from 'yaml';
import type { Path } from '../../../lib/yaml/value.ts';

export type MapOrList = YAMLMap.Parsed | YAMLSeq.Parsed;

export interface Entry {
  /** The key, or the index. */
  step: string | number;
  key?: ParsedNode;
  value: ParsedNode | null;
  /** At the key or the dash, and after the last character of the value. */
  start: number;
  end: number;
}

export function entriesOf(collection: MapOrList, text: string): Entry[] {
  const { srcToken } = collection;
  const dashes =
    srcToken?.type === 'block-seq'
      ? srcToken.items.flatMap(({ start }) => start.filter(({ type }) => type === 'seq-item-ind'))
      : [];
  return collection.items.map((item, index): Entry => {
    if (isPair(item)) {
      const { key, value } = item as { key: ParsedNode; value: ParsedNode | null };
      const end = Math.max(endOf(key, text), value ? endOf(value, text) : 0);
      return { step: isScalar(key) ? String(key.value) : '', key, value, start: key.range[0], end };
    }
    const value = item as ParsedNode;
    return { step: index, value, start: dashes[index]?.offset ?? value.range[0], end: endOf(value, text) };
  });
}

/** Undefined if `path` leads through an alias or a merge key, since the entry's text is then elsewhere. */
export function entryAt(
  root: ParsedNode | null,
  path: Path,
  text: string,
): (Pick<Entry, 'value'> & Partial<Entry>) | undefined {
  let entry: Pick<Entry, 'value'> | undefined = { value: root };
  for (const step of path) {
    const node: ParsedNode | null | undefined = entry?.value;
    entry = isCollection(node) ? entriesOf(node, text).findLast((each) => each.step === step) : undefined;
  }
  return entry;
}

/** The end of the last value in `node`. The parser's range for a block includes trailing comments and blank lines. */
function endOf(node: ParsedNode, text: string): number {
  if (isCollection(node) && !node.flow) {
    const last = node.items.at(-1);
    const parts = (isMap(node) && isPair(last) ? [last.key, last.value] : [last]) as (ParsedNode | null)[];
    return Math.max(...parts.map((part) => (part ? endOf(part, text) : 0)));
  }
  return node.range[0] + text.slice(node.range[0], node.range[1]).trimEnd().length;
}

export function lineStart(text: string, offset: number): number {
  return text.lastIndexOf('\n', offset - 1) + 1;
}

/** The offset of the line break, be it `\n` or `\r\n`. */
export function lineEnd(text: string, offset: number): number {
  const at = text.indexOf('\n', offset);
  return at < 0 ? text.length : text[at - 1] === '\r' && at > offset ? at - 1 : at;
}

export function columnOf(text: string, offset: number): number {
  return offset - lineStart(text, offset);
}

/** The end of an entry's last line in a block, with the comments below it that are indented as a part of it. */
export function blockEnd(text: string, { start, end }: Pick<Entry, 'start' | 'end'>): number {
  const inner = new RegExp(String.raw`(?:(?:\r?\n[ \t]*)*\r?\n {${columnOf(text, start) + 1},}#[^\r\n]*)*`, 'y');
  inner.lastIndex = lineEnd(text, end);
  inner.exec(text);
  return inner.lastIndex;
}
