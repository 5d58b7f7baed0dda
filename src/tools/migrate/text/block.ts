// Writes new entries in block style, indented as their document is. They keep the comments of the entry that they
// replace, and the spelling of each key and value that both have.

import { isDeepStrictEqual } from 'node:util';
import { isAlias, isCollection, type ParsedNode } from 'yaml';
import { formatYaml } from '../../../lib/yaml/format.ts';
import { isMap, type Value, type ValueMap, valueAt } from '../../../lib/yaml/value.ts';
import { type Entry, entriesOf, lineEnd, lineStart } from './entries.ts';

export interface Indentation {
  /** The indentation of a map within a map, and of a list within a map. */
  map: number;
  list: number;
}

interface Line {
  indent: number;
  text: string;
  /** The old lines whose comments belong here. */
  origins: (number | undefined)[];
  /** A block scalar's lines. */
  content?: string[];
}

const FITS_A_BLOCK =
  /^(?!\s)[^\p{Cc}\p{Cs}\u2028\u2029\ufeff\ufffe\uffff]*(\n[^\p{Cc}\p{Cs}\u2028\u2029\ufeff\ufffe\uffff]*)+$/u;

/**
 * The lines for `added`, without their common margin. A comment follows the key or the value that it stood by, so
 * `value: '1.2' # pinned` can become `tag: '1.2' # pinned`. If neither is left, it goes above the second line.
 * `origin` is the start of the old line that the first new line stands for.
 */
export function writeBlock(
  added: ValueMap | Value[],
  indentation: Indentation,
  old: ReplacedEntry,
  origin?: number,
): string[] {
  const lines = new BlockWriter(indentation, old).collection(added, 0);
  lines[0]?.origins.push(origin);

  const inStrings = lines.flatMap(({ content = [] }) => content);
  const comments = old.comments.filter(({ text }) => !inStrings.some((line) => line.endsWith(text)));
  const orphans = comments.filter(({ line }) => !lines.some(({ origins }) => origins.includes(line)));
  const unplaced = new Set(comments);

  return lines.flatMap(({ indent, text, origins, content = [] }, index) => {
    const own = [...unplaced].filter(
      (comment) =>
        origins.includes(comment.line) || (index === Math.min(1, lines.length - 1) && orphans.includes(comment)),
    );
    for (const comment of own) unplaced.delete(comment);
    const trailing = own.findLast((comment) => comment.isTrailing && !orphans.includes(comment));
    const above = own.filter((comment) => comment !== trailing).map((comment) => comment.text);
    const margin = ' '.repeat(indent);
    return [...[...above, trailing ? `${text} ${trailing.text}` : text].map((line) => margin + line), ...content];
  });
}

class BlockWriter {
  constructor(
    private readonly indentation: Indentation,
    private readonly old: ReplacedEntry,
  ) {}

  collection(value: ValueMap | Value[], indent: number): Line[] {
    if (isMap(value)) {
      return Object.entries(value).flatMap(([key, item]) => {
        const node = this.old.take(key, false);
        const spelling = node?.spelling?.startsWith('*') || key.includes('{{') ? undefined : node?.spelling;
        return this.#entry(`${spelling ?? oneLine(key)}:`, item, indent, node?.line);
      });
    }
    return value.flatMap((item) => {
      const [first, ...rest] = isMap(item) ? this.collection(item, indent + 2) : [];
      return first ? [{ ...first, indent, text: `- ${first.text}` }, ...rest] : this.#entry('-', item, indent);
    });
  }

  #entry(head: string, value: Value, indent: number, origin?: number): Line[] {
    const node = this.old.take(value, true);
    const hasEntries = typeof value === 'object' && value !== null && Object.keys(value).length > 0;
    const line = (...words: (string | undefined)[]): Line => ({
      indent,
      text: [head, node?.anchor && `&${node.anchor}`, ...words].filter(Boolean).join(' '),
      // A block starts on the line of its first entry, whose comments stay with that entry.
      origins: [origin, hasEntries && !node?.spelling ? undefined : node?.line],
    });

    if (node?.spelling) return [line(node.spelling)];
    if (hasEntries)
      return [line(), ...this.collection(value, indent + this.indentation[isMap(value) ? 'map' : 'list'])];
    if (typeof value !== 'string' || !fitsBlock(value)) return [line(oneLine(value))];
    const margin = ' '.repeat(indent + this.indentation.map);
    const content = value.replace(/\n$/, '').split('\n');
    return [{ ...line(value.endsWith('\n') ? '|' : '|-'), content: content.map((each) => each && margin + each) }];
  }
}

function fitsBlock(text: string): boolean {
  return FITS_A_BLOCK.test(text.replace(/(?<!^)\t/g, ' ')) && !/\n[ \t]*\n$|\n[ \t]+$/.test(text);
}

/** `formatYaml` puts any text on one line when that text is the whole document. */
function oneLine(value: Value): string {
  return formatYaml(value).trimEnd();
}

/** A key or a value in the entry that is replaced. */
interface OldNode {
  value: Value | undefined;
  isKey: boolean;
  /** As it was written, if that was on one line. */
  spelling?: string;
  anchor?: string;
  /** The start of its line. */
  line: number;
}

interface Comment {
  text: string;
  /** The start of the line that it ends or stands above. */
  line: number;
  isTrailing: boolean;
}

/** The comments and the spellings in the text that is replaced. Without an `entry`, it has none. */
export class ReplacedEntry {
  readonly comments: Comment[] = [];
  readonly #nodes: OldNode[] = [];
  #lastLine = 0;

  /** `value` is the entry's, and `end` the end of the text that is replaced. */
  constructor(
    private readonly text: string,
    entry?: Entry,
    value?: Value,
    end = 0,
  ) {
    if (!entry) return;
    const contents: [number, number][] = [];
    if (entry.value) this.#gather(entry.value, value, false, contents);
    const gapStarts = [entry.start, ...contents.map(([, to]) => to)];
    for (const [index, from] of gapStarts.entries()) this.#findComments(from, contents[index]?.[0] ?? end);
  }

  /** The next node with this value, searching from the last one taken and wrapping round. Each is given out once. */
  take(value: Value, mayBeKey: boolean): OldNode | undefined {
    const matches = this.#nodes.filter((node) => (mayBeKey || !node.isKey) && isDeepStrictEqual(node.value, value));
    const node = matches.find(({ line }) => line >= this.#lastLine) ?? matches[0];
    if (!node) return undefined;
    this.#nodes.splice(this.#nodes.indexOf(node), 1);
    this.#lastLine = node.line;
    return node;
  }

  #gather(node: ParsedNode, value: Value | undefined, isKey: boolean, contents: [number, number][]): void {
    const [start, end] = node.range;
    const written = this.text.slice(start, end);
    const isBlock = isCollection(node) ? !node.flow : /^[|>]/.test(written);
    const spelling = isBlock || written === '' || written.includes('\n') || node.tag ? undefined : written;
    const anchor = isAlias(node) ? undefined : node.anchor;
    this.#nodes.push({ value, isKey, spelling, anchor, line: lineStart(this.text, start) });

    if (!isCollection(node)) {
      // A block scalar's first line may end in a comment.
      contents.push([isBlock ? lineEnd(this.text, start) : start, end]);
      return;
    }
    for (const entry of entriesOf(node, this.text)) {
      if (entry.key) this.#gather(entry.key, entry.step, true, contents);
      if (entry.value) this.#gather(entry.value, valueAt(value, entry.step), false, contents);
    }
  }

  #findComments(from: number, to: number): void {
    for (const { 0: text, index } of this.text.slice(from, to).matchAll(/#[^\r\n]*/g)) {
      const line = lineStart(this.text, from + index);
      const isTrailing = this.text.slice(line, from + index).trim() !== '';
      this.comments.push({ text, isTrailing, line: isTrailing ? line : lineStart(this.text, to) });
    }
  }
}
