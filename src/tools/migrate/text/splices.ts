// The changes to a text that carry out an edit. Everything else keeps its bytes.
import { formatJson } from '../../../lib/yaml/json.ts';
import { isMap, type Value, valueAt } from '../../../lib/yaml/value.ts';
import type { Edit } from '../edit.ts';
import { refusal } from '../refusal.ts';
import { type Style, writeBlock } from './block.ts';
import { blockEnd, type Collection, columnOf, type Entry, entriesOf, lineEnd, lineStart } from './entries.ts';
import { Salvage } from './salvage.ts';

export interface Splice {
  start: number;
  end: number;
  /** Its lines end in `\n`. */
  text: string;
}

/** `value` is what `collection` holds now. */
export function splicesFor(
  text: string,
  collection: Collection,
  value: Value | undefined,
  edit: Edit,
  style: Style,
): Splice[] {
  const entries = entriesOf(collection, text);
  const removed = entries.filter(({ step }) => edit.remove.includes(step));
  const replaced = edit.add && removed[0];
  const end = replaced && (collection.flow ? replaced.end : blockEnd(text, replaced));
  const salvage = new Salvage(text, replaced, replaced && valueAt(value, replaced.step), end);
  const gone = removed.filter((entry) => entry !== replaced);
  const removals = gone.map((entry) =>
    (collection.flow ? removeFromFlow : removeFromBlock)(text, entry, entries, gone),
  );
  if (!edit.add) return removals;

  const last = entries.at(-1);
  if (!collection.flow) {
    const model = replaced ?? (last as Entry);
    const lines = writeBlock(edit.add, style, salvage, lineStart(text, model.start));
    const margin = ' '.repeat(columnOf(text, model.start));
    const block = lines.map((line) => line && margin + line).join('\n');
    const at = blockEnd(text, model);
    return [
      ...removals,
      replaced ? { start: model.start, end: at, text: block.trimStart() } : { start: at, end: at, text: `\n${block}` },
    ];
  }

  if (salvage.comments.length > 0)
    throw refusal('comments between braces would be lost', 'Write the source in block style, and run again.');
  const margin = /^[ \t]*$/.exec(last ? text.slice(lineStart(text, last.start), last.start) : '-')?.[0];
  const written = writeFlow(edit.add, margin, margin === undefined ? '' : stepOf(text, collection, margin));
  if (replaced) return [...removals, { start: replaced.start, end: replaced.end, text: written }];
  const at = last?.end ?? collection.range[0] + 1;
  return [{ start: at, end: at, text: last ? `,${margin === undefined ? ' ' : `\n${margin}`}${written}` : written }];
}

function removeFromBlock(text: string, entry: Entry, entries: Entry[], gone: Entry[]): Splice {
  const [start, end] = [lineStart(text, entry.start), blockEnd(text, entry)];
  if (text.slice(start, entry.start).trim() === '')
    return { start: lineEnd(text, lineStart(text, start - 1)), end, text: '' };
  // The entry shares its line with a dash, which passes to the next one.
  const next = entries[entries.indexOf(entry) + 1];
  const canJoin = next && !gone.includes(next) && text.slice(end, next.start).trim() === '';
  return { start: entry.start, end: canJoin ? next.start : end, text: '' };
}

/** Takes the comma after the entry, or at the end of the collection the one before it. */
function removeFromFlow(_text: string, entry: Entry, entries: Entry[], gone: Entry[]): Splice {
  const index = entries.indexOf(entry);
  const later = entries.slice(index + 1);
  if (later.some((each) => !gone.includes(each)))
    return { start: entry.start, end: (later[0] as Entry).start, text: '' };
  return { start: entries[index - 1]?.end ?? entry.start, end: entry.end, text: '' };
}

/** As JSON, which is also YAML's flow style. With a `margin`, each entry has a line of its own. */
function writeFlow(added: NonNullable<Edit['add']>, margin: string | undefined, step: string): string {
  const write = (value: Value): string =>
    margin === undefined ? formatJson(value, ' ').replace(/\n */g, ' ') : formatJson(value, step, `\n${margin}`);
  const parts = isMap(added)
    ? Object.entries(added).map(([key, value]) => `${write(key)}: ${write(value)}`)
    : added.map(write);
  return parts.join(margin === undefined ? ', ' : `,\n${margin}`);
}

function stepOf(text: string, { range: [start] }: Collection, margin: string): string {
  const outer = /^[ \t]*/.exec(text.slice(lineStart(text, start), start))?.[0] ?? '';
  return margin.slice(outer.length) || '  ';
}
