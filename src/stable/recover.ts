// Given what a field would hold with new values, and what it holds now, works out the values that made the latter.
import { decodeBase64Text, encodeBase64 } from '../yaml/text.ts';

/** Text with holes: one more literal than there are holes. */
interface Pattern {
  literals: string[];
  holes: Hole[];
}

interface Hole {
  value: string;
  isEncoded: boolean;
}

const NEIGHBOURS_COMPARED = 6;
const MAX_LAYERS = 3;

/** `text`, and what is inside it where it is base64 from end to end. */
export function layersOf(text: string): string[] {
  const layers = [text];
  for (let inner = decodeBase64Text(text); inner && layers.length < MAX_LAYERS; inner = decodeBase64Text(inner))
    layers.push(inner);
  return layers;
}

/** The layer of `text` in which `value` can be read, and its position there. */
export function findValue(text: string, value: string): { layer: string; index: number } | undefined {
  for (const layer of layersOf(text)) {
    const index = layer.includes(value) ? layer.indexOf(value) : layer.indexOf(encodeBase64(value));
    if (index >= 0) return { layer, index };
  }
  return undefined;
}

/** For each of `values` in `rendered`, what stands in its place in `live`. One that cannot be told is left out. */
export function recover(rendered: string, values: readonly string[], live: string): Map<string, string> {
  const depth = layersOf(rendered).findIndex((layer) => values.some((value) => layer.includes(value)));
  const text = layersOf(rendered)[Math.max(depth, 0)] as string;
  const liveText = layersOf(live)[Math.max(depth, 0)];
  if (liveText === undefined) return new Map();

  const whole = patternOf(text, values);
  const isOneLine = !text.trimEnd().includes('\n');
  const isBare = whole.holes.length === 1 && whole.literals.every((literal) => literal.trim() === '');
  if (isBare) return match(whole, liveText) ?? match({ ...whole, literals: ['', ''] }, liveText) ?? new Map();
  if (values.some((value) => value.includes('\n'))) return match(whole, liveText) ?? new Map();

  const patterns = text.split('\n').map((line) => patternOf(line, values));
  const byLine = matchLines(patterns, liveText.split('\n'));
  return byLine.size === 0 && isOneLine ? (matchLoosely(whole, liveText) ?? byLine) : byLine;
}

/** Whether every line of `live` is still in `rendered`, so that nothing is lost by replacing it. */
export function keepsAll(rendered: string, live: string): boolean {
  const pieces = (text: string): string[] =>
    (layersOf(text).at(-1) as string).split(/[\n,;]/).map((piece) => piece.trim());
  const kept = new Set(pieces(rendered));
  return pieces(live).every((piece) => piece === '' || kept.has(piece));
}

function patternOf(text: string, values: readonly string[]): Pattern {
  const spots = values.flatMap((value) =>
    [false, true].flatMap((isEncoded) => {
      const written = isEncoded ? encodeBase64(value) : value;
      const found: { start: number; end: number; hole: Hole }[] = [];
      for (let start = text.indexOf(written); start >= 0; start = text.indexOf(written, start + written.length)) {
        found.push({ start, end: start + written.length, hole: { value, isEncoded } });
      }
      return found;
    }),
  );
  const pattern: Pattern = { literals: [], holes: [] };
  let position = 0;
  for (const { start, end, hole } of spots.sort((a, b) => a.start - b.start)) {
    if (start < position) continue;
    pattern.literals.push(text.slice(position, start));
    pattern.holes.push(hole);
    position = end;
  }
  pattern.literals.push(text.slice(position));
  return pattern;
}

function match({ literals, holes }: Pattern, text: string): Map<string, string> | undefined {
  const first = literals[0] as string;
  if (holes.length === 0) return text === first ? new Map() : undefined;
  if (!text.startsWith(first) || !text.endsWith(literals.at(-1) as string)) return undefined;

  const found = new Map<string, string>();
  let position = first.length;
  for (const [index, { value, isEncoded }] of holes.entries()) {
    const after = literals[index + 1] as string;
    const isLast = index === holes.length - 1;
    // Two values that touch can be parted only by their lengths.
    const end = isLast
      ? text.length - after.length
      : after === ''
        ? position + value.length
        : text.indexOf(after, position + 1);
    const written = end > position ? text.slice(position, end) : undefined;
    const old = written && isEncoded ? decodeBase64Text(written) : written;
    if (!old || (found.get(value) ?? old) !== old) return undefined;
    // A hole that swallowed a separator stands for several values of a list that has since become shorter.
    if (literals.slice(1, -1).some((separator) => separator !== '' && old.includes(separator))) return undefined;
    found.set(value, old);
    position = end + after.length;
  }
  return found;
}

/** For a URL whose host has changed: the same start, and the same character after the value. */
function matchLoosely(
  { literals: [before = '', after = '', ...more], holes }: Pattern,
  text: string,
): Map<string, string> | undefined {
  if (more.length > 0 || before.length < 3 || !/^\W/.test(after)) return undefined;
  const end = text.indexOf(after.charAt(0), before.length + 1);
  return end < 0 ? undefined : match({ literals: [before, ''], holes }, text.slice(0, end));
}

/** Pairs lines of the same shape by their neighbours, and only where each is the other's one best fit. */
function matchLines(patterns: Pattern[], lines: string[]): Map<string, string> {
  const fits = (at: number, liveAt: number): boolean => {
    const [pattern, line] = [patterns[at], lines[liveAt]];
    return pattern !== undefined && line !== undefined && match(pattern, line) !== undefined;
  };
  const agreeing = (at: number, liveAt: number, direction: number): number => {
    let count = 0;
    while (count < NEIGHBOURS_COMPARED && fits(at + direction * (count + 1), liveAt + direction * (count + 1))) count++;
    return count;
  };

  const pairs = patterns.flatMap(({ holes }, at) =>
    holes.length === 0
      ? []
      : lines.flatMap((_, liveAt) =>
          fits(at, liveAt) ? [{ at, liveAt, score: agreeing(at, liveAt, -1) + agreeing(at, liveAt, 1) }] : [],
        ),
  );
  const isBest = (pair: (typeof pairs)[number]): boolean =>
    pairs.every(
      (other) => other === pair || (other.at !== pair.at && other.liveAt !== pair.liveAt) || other.score < pair.score,
    );
  return new Map(
    pairs
      .filter(isBest)
      .flatMap(({ at, liveAt }) => [...(match(patterns[at] as Pattern, lines[liveAt] as string) ?? [])]),
  );
}
