// Reads the values out of a live text that no ledger describes. The rendered text shows what stands before and after
// a value; whatever stands between the same signs in the live one is a value too, whoever's it is.
import { wordsIn } from './places.ts';
import type { Range } from './spans.ts';

export interface Hole extends Range {
  isInLoop: boolean;
}

/** A word that announces a secret, with the signs and the value that follow it. */
const LABELLED_SECRET =
  /(?<![\w.-])[\w.-]{0,60}(?:pass(?:word|wd|phrase)?|pwd|secret|token|key|salt)["']? *[:=] *(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'{[|>][^\s,;}]*))/dgi;
const URL_PASSWORD = /:\/\/[^\s:/@"']*:([^\s"'/]+)@/dg;
const LIST_SEPARATOR = /[,;|\s]/;
const LONGEST_LEAD = 120;

/** The ranges of `live` that hold values, in order. They include all of `known`, which need no reading. */
export function readValues(rendered: string, holes: readonly Hole[], live: string, known: readonly Range[]): Range[] {
  const isTaken = new Uint8Array(live.length);
  const ranges: Range[] = [];
  const add = ({ start, end }: Range): void => {
    if (end <= start || isTaken.subarray(start, end).includes(1)) return;
    isTaken.fill(1, start, end);
    ranges.push({ start, end });
  };
  known.forEach(add);

  const shapes = new Map(
    holes.map((hole, index) => {
      const shape = shapeOf(rendered, hole, holes[index - 1], holes[index + 1]);
      return [`${shape.label}\0${shape.signs}\0${shape.ending}`, shape];
    }),
  );
  const labelled = [...shapes.values()].filter(({ label }) => label !== '');
  for (const shape of labelled)
    for (const start of startsAfterLabel(shape, live)) add({ start, end: endOfValue(shape, live, start) });
  const bare = [...shapes.values()].filter(({ label }) => label === '');
  if (bare.length > 0) listItems(bare, live).forEach(add);

  // A line that an upgrade has rewritten, or that only the live text has, can still be told by its label.
  for (const match of [...live.matchAll(URL_PASSWORD), ...live.matchAll(LABELLED_SECRET)]) {
    const [start = 0, end = 0] = match.indices?.slice(1).find(Boolean) ?? [];
    add({ start, end });
  }
  return ranges.sort((a, b) => a.start - b.start);
}

interface Shape {
  /** The word before the value, and the signs between the two: `password` and ` = "`. */
  label: string;
  signs: string;
  /** The text after it, as far as the end of the next word. Empty at the end of a line. */
  ending: string;
  /** The length of a generated value. */
  length: number;
  isInLoop: boolean;
}

function shapeOf(text: string, hole: Hole, previous: Range | undefined, next: Range | undefined): Shape {
  const lead = text.slice(Math.max(previous?.end ?? 0, hole.start - LONGEST_LEAD), hole.start);
  const before = lead.slice(lead.trimEnd().lastIndexOf('\n') + 1);
  const [, label = '', signs = ''] = /([\p{L}\p{N}_.-]*[\p{L}\p{N}])?([^\p{L}\p{N}]*)$/u.exec(before) ?? [];
  const after = text.slice(hole.end, Math.min(next?.start ?? text.length, hole.end + LONGEST_LEAD));
  const [ending = ''] = /^(?:[^\p{L}\p{N}\n]|[\p{L}\p{N}]+)/u.exec(after) ?? [];
  return { label, signs, ending, length: hole.end - hole.start, isInLoop: hole.isInLoop };
}

function* startsAfterLabel({ label, signs }: Shape, live: string): Generator<number> {
  for (let at = live.indexOf(label + signs); at >= 0; at = live.indexOf(label + signs, at + 1))
    if (!/[\p{L}\p{N}_.]/u.test(live.charAt(at - 1))) yield at + label.length + signs.length;
}

function endOfValue({ ending, length, isInLoop }: Shape, live: string, start: number): number {
  const newline = live.indexOf('\n', start);
  const rest = live.slice(start, newline < 0 ? undefined : newline).trimEnd();
  if (ending === '"') return start + (/^(?:[^"\\]|\\.)*(?=")/.exec(rest)?.[0].length ?? 0);
  // A password in a URL may hold an @ itself.
  if (ending === '@') return start + (/^[^\s,"']*(?=@)/.exec(rest)?.[0].length ?? Math.max(0, rest.indexOf('@')));
  const value = ending === '' || !rest.includes(ending) ? rest : rest.slice(0, rest.indexOf(ending));
  // The live text may go on where the rendered one ends, with the next entry of a list.
  const cut = value.search(LIST_SEPARATOR);
  const isGenerated = cut === length || (isInLoop && cut > 0 && /[:=]/.test(value.slice(cut)));
  if (isGenerated) return start + cut;
  return /^[\p{L}\p{N}]/u.test(ending) && !rest.includes(ending) ? start : start + value.length;
}

/** The items of a list without labels: what stands between its signs, on a line that starts like one of its own. */
function listItems(shapes: readonly Shape[], live: string): Range[] {
  const signs = new Set(
    shapes.flatMap(({ signs, ending }) => [...signs, ...ending]).filter((sign) => !/\w/.test(sign)),
  );
  const isOneList = shapes.some(({ isInLoop }) => isInLoop);
  const items: Range[] = [];
  let start = 0;
  for (let at = 0; at <= live.length; at++) {
    const character = live.charAt(at);
    const isEndOfGenerated = isOneList && LIST_SEPARATOR.test(character) && shapes[0]?.length === at - start;
    if (character !== '' && character !== '\n' && !signs.has(character) && !isEndOfGenerated) continue;
    items.push({ start, end: at });
    start = at + 1;
  }
  return items;
}

/**
 * Whether `live` may hold a value that reading has missed: it is of another form altogether, or outside `ranges` it has
 * a word that looks random and that the rendered text lacks.
 */
export function mayHideValue(rendered: string, live: string, ranges: readonly Range[]): boolean {
  const renderedWords = new Set(rendered.split(/[^\p{L}\p{N}]+/u));
  const rest = [...ranges, undefined].map((range, index) => live.slice(ranges[index - 1]?.end ?? 0, range?.start));
  const words = rest
    .join(' ')
    .split(/[^\p{L}\p{N}]+/u)
    .filter(Boolean);
  const looksRandom = (word: string): boolean =>
    word.length >= 10 && (word.match(/\d\p{L}|\p{L}\d|\p{Ll}\p{Lu}/gu)?.length ?? 0) >= word.length / 6;
  const isOtherForm = ranges.length === 0 && wordsIn(live).length > 0 && !words.some((word) => renderedWords.has(word));
  return isOtherForm || words.some((word) => !renderedWords.has(word) && looksRandom(word));
}
