// What is kept of an entry that is written anew: its comments, and the spelling of the values that recur.
import { isDeepStrictEqual } from 'node:util';
import { isAlias, isCollection, type ParsedNode } from 'yaml';
import { type Value, valueAt } from '../../../lib/yaml/value.ts';
import { type Entry, entriesOf, lineEnd, lineStart } from './entries.ts';

export interface Piece {
  value: Value | undefined;
  isKey: boolean;
  /** As it was written, if that was on one line. */
  spelling?: string;
  anchor?: string;
  /** The start of its line. */
  line: number;
}

export interface Comment {
  text: string;
  /** The start of the line that it ends or stands above. */
  line: number;
  isTrailing: boolean;
}

export class Salvage {
  readonly comments: Comment[] = [];
  readonly #pieces: Piece[] = [];
  #last = 0;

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

  /** The next piece with this value. Each is given out once. */
  take(value: Value, mayBeKey: boolean): Piece | undefined {
    const matches = this.#pieces.filter((piece) => (mayBeKey || !piece.isKey) && isDeepStrictEqual(piece.value, value));
    const piece = matches.find(({ line }) => line >= this.#last) ?? matches[0];
    if (!piece) return undefined;
    this.#pieces.splice(this.#pieces.indexOf(piece), 1);
    this.#last = piece.line;
    return piece;
  }

  #gather(node: ParsedNode, value: Value | undefined, isKey: boolean, contents: [number, number][]): void {
    const [start, end] = node.range;
    const written = this.text.slice(start, end);
    const isBlock = isCollection(node) ? !node.flow : /^[|>]/.test(written);
    const spelling = isBlock || written === '' || written.includes('\n') || node.tag ? undefined : written;
    const anchor = isAlias(node) ? undefined : node.anchor;
    this.#pieces.push({ value, isKey, spelling, anchor, line: lineStart(this.text, start) });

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
