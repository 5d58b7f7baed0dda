// Carries out edits in the text of a YAML or JSON file. Whatever an edit does not touch keeps its bytes.

import { isDeepStrictEqual } from 'node:util';
import { isCollection, isMap, isScalar, isSeq, type ParsedNode, parseAllDocuments, visit } from 'yaml';
import { Failures } from '../../../lib/errors/error.ts';
import { memo, once } from '../../../lib/memo.ts';
import { formatJson } from '../../../lib/yaml/json.ts';
import { parseYaml } from '../../../lib/yaml/parse.ts';
import { decodeFile } from '../../../lib/yaml/text.ts';
import { type Path, type Value, valueAt } from '../../../lib/yaml/value.ts';
import { applyEdits, type Edit, refusal } from '../edit.ts';
import { type Indentation, ReplacedEntry, writeBlock } from './block.ts';
import { blockEnd, columnOf, type Entry, entriesOf, entryAt, lineEnd, lineStart, type MapOrList } from './entries.ts';

/** What is to change in one document, counted among those that are not empty. */
export interface Change {
  document: number;
  edits: readonly Edit[];
}

/** Changes a file of YAML or JSON in place. `text` has its byte order mark and its own line endings. */
export class Editor {
  readonly #values = once(() => read(this.text));
  readonly #roots = once(() =>
    parseAllDocuments(this.text, { keepSourceTokens: true, uniqueKeys: false, logLevel: 'silent' })
      .map(({ contents }) => contents)
      .filter((root) => root !== null && !(isScalar(root) && root.value === null)),
  );
  readonly #splices = new Map<Change, Splice[]>();
  readonly #indentations = new Map<number, Indentation>();

  constructor(readonly text: string) {}

  /** The lines of the block map at `path`, with its comments and without its margin. */
  blockAt(document: number, path: Path): string | undefined {
    const { value, start = 0, end = 0 } = entryAt(this.#roots()[document] ?? null, path, this.text) ?? {};
    if (!isMap(value) || value.flow) return undefined;
    const lines = this.text.slice(lineEnd(this.text, start), blockEnd(this.text, { start, end })).split(/\r?\n/);
    const margin = new RegExp(`^ {0,${columnOf(this.text, value.range[0])}}`);
    return `${lines
      .map((line) => line.replace(margin, ''))
      .join('\n')
      .replace(/^\s*\n/, '')}\n`;
  }

  /** The text with as many of `changes` as can be made, and the reason for each that cannot. */
  apply(changes: readonly Change[]): { text: string; refused: Map<Change, unknown> } {
    const refused = new Map<Change, unknown>();
    const attempt = (some: readonly Change[], blamed?: Change): string | undefined => {
      try {
        return this.#rewrite(some);
      } catch (error) {
        if (blamed) refused.set(blamed, error);
        return undefined;
      }
    };
    const whole = attempt(changes);
    if (whole !== undefined) return { text: whole, refused };

    // Through an anchor, one change may become possible once another is made.
    const made: Change[] = [];
    for (let count = -1; count < made.length; ) {
      count = made.length;
      refused.clear();
      for (const change of changes) {
        if (!made.includes(change) && attempt([...made, change], change) !== undefined) made.push(change);
      }
    }
    return { text: this.#rewrite(made), refused };
  }

  /** The result is read again, as kubectl would, and must be the intended objects and nothing else. */
  #rewrite(changes: readonly Change[]): string {
    const splices = changes.flatMap((change) => memo(this.#splices, change, () => this.#splicesOf(change)));
    let [text, position] = ['', 0];
    for (const { start, end, text: added } of splices.sort((a, b) => a.start - b.start || a.end - b.end)) {
      const isCrLf = this.text.startsWith('\r', lineEnd(this.text, Math.min(start, this.text.lastIndexOf('\n') - 1)));
      text += this.text.slice(position, start) + (isCrLf ? added.replaceAll('\n', '\r\n') : added);
      position = end;
    }
    text += this.text.slice(position);

    const intended = this.#values().map((root, index) =>
      applyEdits(
        root,
        changes.flatMap(({ document, edits }) => (document === index ? edits : [])),
      ),
    );
    const actual = new Failures().attempt(() => read(text));
    if (isDeepStrictEqual(actual, intended)) return text;
    throw refusal(
      'the text cannot be changed without changing something else, as when an anchor shares a part of the source',
      'Write the source out in block style, without anchors or repeated keys, and run again.',
    );
  }

  /** An edit behind an alias gets no splice. `#rewrite` accepts it only if the same edit is made at the anchor. */
  #splicesOf({ document, edits }: Change): Splice[] {
    const root = this.#roots()[document] ?? null;
    const indentation = memo(this.#indentations, document, () => indentationOf(root, this.text));
    return edits.flatMap((edit) => {
      const node = entryAt(root, edit.path, this.text)?.value;
      return isCollection(node)
        ? splicesFor(this.text, node, valueAt(this.#values()[document], ...edit.path), edit, indentation)
        : [];
    });
  }
}

function read(text: string): Value[] {
  return parseYaml(decodeFile(Buffer.from(text)));
}

/** The first map and the first list in a map set the indentation. */
function indentationOf(root: ParsedNode | null, text: string): Indentation {
  const found: Partial<Indentation> = {};
  visit(root, {
    Pair(_key, pair) {
      const { key, value } = pair as { key: ParsedNode | null; value: ParsedNode | null };
      if (!key || !isCollection(value) || value.flow) return;
      found[isSeq(value) ? 'list' : 'map'] ??= columnOf(text, value.range[0]) - columnOf(text, key.range[0]);
    },
  });
  const { map = 2, list = map } = found;
  return { map, list };
}

/** `text` takes the place of the characters from `start` up to `end`. */
interface Splice {
  start: number;
  end: number;
  /** Its lines end in `\n`. */
  text: string;
}

/** The splices that carry out `edit` in `collection`. `value` is what the collection holds now. */
function splicesFor(
  text: string,
  collection: MapOrList,
  value: Value | undefined,
  edit: Edit,
  indentation: Indentation,
): Splice[] {
  const entries = entriesOf(collection, text);
  const removed = entries.filter(({ step }) => edit.remove.includes(step));
  const replaced = edit.add && removed[0];
  const end = replaced && (collection.flow ? replaced.end : blockEnd(text, replaced));
  const old = new ReplacedEntry(text, replaced, replaced && valueAt(value, replaced.step), end);
  const gone = removed.filter((entry) => entry !== replaced);
  const removals = gone.map((entry) =>
    collection.flow ? removeFromFlow(entry, entries, gone) : removeFromBlock(text, entry, entries, gone),
  );
  if (!edit.add) return removals;

  const last = entries.at(-1);
  if (!collection.flow) {
    const model = replaced ?? (last as Entry);
    const lines = writeBlock(edit.add, indentation, old, lineStart(text, model.start));
    const margin = ' '.repeat(columnOf(text, model.start));
    const block = lines.map((line) => line && margin + line).join('\n');
    const at = blockEnd(text, model);
    return [
      ...removals,
      replaced ? { start: model.start, end: at, text: block.trimStart() } : { start: at, end: at, text: `\n${block}` },
    ];
  }

  if (old.comments.length > 0)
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
function removeFromFlow(entry: Entry, entries: Entry[], gone: Entry[]): Splice {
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
  const parts = Array.isArray(added)
    ? added.map(write)
    : Object.entries(added).map(([key, value]) => `${write(key)}: ${write(value)}`);
  return parts.join(margin === undefined ? ', ' : `,\n${margin}`);
}

/** One level of indentation in a flow collection whose entries stand at `margin`. */
function stepOf(text: string, { range: [start] }: MapOrList, margin: string): string {
  const outer = /^[ \t]*/.exec(text.slice(lineStart(text, start), start))?.[0] ?? '';
  return margin.slice(outer.length) || '  ';
}
