// Finds the generated parts of a text, by comparing it with the same text from a run in which every draw differed. From
// `pg://u:Abcdef123456@db` and `pg://u:Zyxwvu654321@db` it finds one span, which is the draw that had those two values.
import { createHash } from 'node:crypto';
import { memo } from '../../../lib/memo.ts';
import { escapeAsGo, parseJson } from '../../../lib/yaml/json.ts';
import { decodeBase64Text, encodeBase64 } from '../../../lib/yaml/text.ts';
import { textAt } from '../../../lib/yaml/value.ts';

export interface Range {
  start: number;
  end: number;
}

/** As Go's `urlquery` does it. */
function escapeQuery(value: string): string {
  return new URLSearchParams({ '': value }).toString().slice(1).replaceAll('*', '%2A').replaceAll('%7E', '~');
}

export type Form = 'plain' | 'lower' | 'upper' | 'base64' | 'query' | 'json' | 'quoted';
type Codec = { write: (value: string) => string; read: (text: string) => string | undefined };

/** The ways of writing a value that can be undone, so that a live value can be given to the chart. */
export const FORMS: Record<Form, Codec> = {
  plain: { write: (value) => value, read: (text) => text },
  lower: { write: (value) => value.toLowerCase(), read: (text) => text },
  upper: { write: (value) => value.toUpperCase(), read: (text) => text },
  base64: { write: encodeBase64, read: decodeBase64Text },
  query: { write: escapeQuery, read: (text) => new URLSearchParams(`=${text}`).get('') ?? undefined },
  json: {
    write: (value) => escapeAsGo(JSON.stringify(value)).slice(1, -1),
    read: (text) => textAt(parseJson(`"${text}"`)),
  },
  quoted: { write: (value) => value.replaceAll("'", "''"), read: (text) => text.replaceAll("''", "'") },
};

export interface Span<Source> extends Range {
  /** What is written there. Absent if that cannot be told by looking. */
  sources?: Source[];
  /** One for each source. Absent if any of them is hashed. */
  forms?: Form[];
}

interface Writing<Source> {
  source: Source;
  form?: Form;
  text: string;
  varied: string;
}

const MAX_LAYERS = 3;
/** A shorter value may stand in a hash by chance, so it counts only as a whole word. */
const PREFIX_LENGTH = 6;
const WORD_CHARACTER = /[A-Za-z0-9+/]/;

/** `text`, and what is inside it where it is base64 from end to end. */
export function layersOf(text: string): string[] {
  const layers = [text];
  for (let inner = decodeBase64Text(text); inner && layers.length < MAX_LAYERS; inner = decodeBase64Text(inner))
    layers.push(inner);
  return layers;
}

export function sha256(text: string | Buffer): string {
  return createHash('sha256').update(text).digest('hex');
}

/** The text of values that touch, each written in its form. */
export function writeAll(forms: readonly Form[], values: readonly unknown[]): string {
  return forms.map((form, index) => FORMS[form].write(String(values[index]))).join('');
}

/** The usual ways in which a template writes a value. */
export function writingsOf(value: string): string[] {
  return [...Object.values(FORMS).map(({ write }) => write(value)), sha256(value)];
}

export class SpanFinder<Source> {
  /** By the start of the varied text, which unlike the other is different for every source. */
  readonly #writings = new Map<string, Writing<Source>[]>();

  constructor(values: Iterable<{ source: Source; value: string; varied: string }>) {
    const forms = Object.keys(FORMS) as Form[];
    for (const { source, value, varied } of values) {
      const [texts, variedTexts] = [writingsOf(value), writingsOf(varied)];
      for (const [index, text] of texts.entries()) {
        const other = variedTexts[index] as string;
        if (text === other || texts.indexOf(text) < index) continue;
        const writing = { source, form: forms[index], text, varied: other };
        memo(this.#writings, other.slice(0, PREFIX_LENGTH), () => []).push(writing);
      }
    }
  }

  /** Looks through base64, as far as a value is not written in it alone. The spans are in that layer of `text`. */
  find(text: string, varied: string): { depth: number; layer: string; spans: Span<Source>[] } {
    const [layers, variedLayers] = [layersOf(text), layersOf(varied)];
    for (let depth = 0; ; depth++) {
      const [layer, variedLayer] = [layers[depth] as string, variedLayers[depth] as string];
      const isLast = depth + 1 >= Math.min(layers.length, variedLayers.length);
      if (isLast || this.#writingAt(layer, variedLayer, 0, layer.length)?.text === layer)
        return { depth, layer, spans: joinTouching(this.#inText(layer, variedLayer), layer) };
    }
  }

  #inText(text: string, varied: string): Span<Source>[] {
    const [lines, variedLines] = [text.split('\n'), varied.split('\n')];
    if (lines.length !== variedLines.length) return [differingMiddle(text, varied)];
    let offset = 0;
    return lines.flatMap((line, index) => {
      const [start, other] = [offset, variedLines[index] as string];
      offset += line.length + 1;
      if (line === other) return [];
      const spans = line.length === other.length ? this.#inLine(line, other) : [differingMiddle(line, other)];
      return spans.map((span) => ({ ...span, start: start + span.start, end: start + span.end }));
    });
  }

  #inLine(line: string, varied: string): Span<Source>[] {
    const spans: Span<Source>[] = [];
    let searched = 0;
    for (let at = 0; at < line.length; at++) {
      const writing = this.#writingAt(line, varied, at, line.length, PREFIX_LENGTH);
      if (!writing) continue;
      spans.push(...this.#inWords(line, varied, { start: searched, end: at }), spanOf(writing, at));
      searched = at + writing.text.length;
      at = searched - 1;
    }
    return [...spans, ...this.#inWords(line, varied, { start: searched, end: line.length })];
  }

  /** Each word that differs is either made of short values, or of something that cannot be told. */
  #inWords(line: string, varied: string, within: Range): Span<Source>[] {
    const spans: Span<Source>[] = [];
    for (let at = within.start; at < within.end; at++) {
      if (line[at] === varied[at]) continue;
      const word = wordAround(line, { start: at, end: at + 1 }, within, varied);
      spans.push(...(this.#asShortValues(line, varied, word) ?? [word]));
      at = word.end - 1;
    }
    return spans;
  }

  #asShortValues(line: string, varied: string, { start, end }: Range): Span<Source>[] | undefined {
    const spans: Span<Source>[] = [];
    for (let at = start; at < end; ) {
      const writing = this.#writingAt(line, varied, at, end);
      if (writing) spans.push(spanOf(writing, at));
      else if (line[at] !== varied[at]) return undefined;
      at += writing?.text.length ?? 1;
    }
    return spans;
  }

  /** The longest value that stands at `at` in both texts, if only one source has it. */
  #writingAt(text: string, varied: string, at: number, end: number, shortest = 1): Writing<Source> | undefined {
    for (let length = PREFIX_LENGTH; length >= shortest; length--) {
      const [writing, ...others] = (this.#writings.get(varied.slice(at, at + length)) ?? []).filter(
        (each) => at + each.text.length <= end && text.startsWith(each.text, at) && varied.startsWith(each.varied, at),
      );
      if (writing) return others.every(({ source }) => source === writing.source) ? writing : undefined;
    }
    return undefined;
  }
}

function spanOf<Source>({ source, form, text }: Writing<Source>, start: number): Span<Source> {
  return { start, end: start + text.length, sources: [source], forms: form && [form] };
}

function differingMiddle(text: string, varied: string): Range {
  const shorter = Math.min(text.length, varied.length);
  let [start, tail] = [0, 0];
  while (start < shorter && text[start] === varied[start]) start++;
  while (tail < shorter - start && text.at(-1 - tail) === varied.at(-1 - tail)) tail++;
  return wordAround(text, { start, end: text.length - tail }, { start: 0, end: text.length });
}

/** Two hashes agree in a character here and there, so a difference stands for the whole word. */
function wordAround(text: string, { start, end }: Range, within: Range, varied = text): Range {
  const belongs = (at: number): boolean => WORD_CHARACTER.test(text.charAt(at)) || text[at] !== varied[at];
  while (start > within.start && belongs(start - 1)) start--;
  while (end < within.end && belongs(end)) end++;
  const padding = /^={1,2}(?![\w=])/.exec(text.slice(end, Math.min(end + 3, within.end)))?.[0] ?? '';
  return { start, end: end + ((end - start + padding.length) % 4 === 0 ? padding.length : 0) };
}

/** `randAlpha 1` and `randAlphaNum 9` side by side are one password, and so are the groups of a cut UUID. */
function joinTouching<Source>(spans: readonly Span<Source>[], text: string): Span<Source>[] {
  const joined: Span<Source>[] = [];
  for (const span of spans.filter(({ start, end }) => end > start)) {
    const last = joined.at(-1);
    const isOneWord = last && !last.sources && !span.sources && /^[-_.]+$/.test(text.slice(last.end, span.start));
    if (!last || (last.end < span.start && !isOneWord)) joined.push({ ...span });
    else {
      last.end = span.end;
      last.sources = span.sources && last.sources?.concat(span.sources);
      last.forms = last.sources && span.forms && last.forms?.concat(span.forms);
    }
  }
  return joined;
}

/**
 * Where the spans of `before` are in `after`, which has other values in them and is otherwise the same. Undefined if
 * it is not. `expected` says what a span should now hold, in case that contains the text which follows it.
 */
export function relocate(
  before: string,
  spans: readonly Range[],
  after: string,
  expected: (index: number) => string | undefined = () => undefined,
): Range[] | undefined {
  const textBefore = (index: number): string => before.slice(spans[index - 1]?.end ?? 0, spans[index]?.start);
  if (!after.startsWith(textBefore(0))) return undefined;
  let start = textBefore(0).length;
  const found: Range[] = [];
  for (const [index, span] of spans.entries()) {
    const next = textBefore(index + 1);
    const text = expected(index);
    const ends = [
      ...(index === spans.length - 1 ? [after.length - next.length] : []),
      ...(text !== undefined && after.startsWith(text, start) ? [start + text.length] : []),
      start + span.end - span.start,
    ];
    const end = ends.find((each) => each >= start && after.startsWith(next, each)) ?? after.indexOf(next, start);
    if (end < 0) return undefined;
    found.push({ start, end });
    start = end + next.length;
  }
  return start === after.length ? found : undefined;
}

/** `text` with something else in each of the ranges, which are in order. */
export function replaceRanges<Each extends Range>(
  text: string,
  ranges: readonly Each[],
  replacement: (range: Each) => string,
): string {
  const pieces = ranges.map(
    (range, index) => text.slice(ranges[index - 1]?.end ?? 0, range.start) + replacement(range),
  );
  return pieces.join('') + text.slice(ranges.at(-1)?.end ?? 0);
}

const SHORTEST_DISTINCTIVE = 8;

/** Whether `text` is too long to turn up by chance. */
export function isDistinctive(text: string): boolean {
  return text.length >= SHORTEST_DISTINCTIVE;
}
