// After a dash with nothing behind it, js-yaml takes the next dash for an item of the same list, even if it stands
// further left and belongs to an outer one.
import { type LoadOptions, loadAll } from 'js-yaml';

/** A line that ends in a dash, and the margin of a dash that comes next. */
const BEFORE_DASH = /^( *(?:[-?:] +)*)-(?=(?:[ \t]+(?:#.*)?)?\r?\n(?:[ \t]*(?:#.*)?\r?\n)*( *)-\s)/gm;
const BARE_DASH = /-(?:[ \t]+#|[ \t]*\r?\n)/;
/** An anchor makes the item a node, which is still null. */
const ANCHOR = ' &purser-empty-item';

/** `text` with the same meaning and the same lines, in a form that js-yaml reads rightly. */
export function markEmptyItems(text: string, options: LoadOptions): string {
  if (!BARE_DASH.test(text)) return text;
  const ends = [...text.matchAll(BEFORE_DASH)]
    .filter(([, own = '', next = '']) => next.length < own.length)
    .map(({ index, 0: line }) => index + line.length);
  if (ends.length === 0) return text;
  // Only the parser knows which of those dashes are just text, and an anchor does that text no harm for one trial.
  const inScalar = scalarsIn(withAnchors(text, ends), options);
  return withAnchors(
    text,
    ends.filter((end, index) => !inScalar[end - 1 + index * ANCHOR.length]),
  );
}

function withAnchors(text: string, positions: number[]): string {
  return [0, ...positions].map((start, index) => text.slice(start, positions[index])).join(ANCHOR);
}

/** For each position, whether it is part of a scalar. Throws as js-yaml does. */
function scalarsIn(text: string, options: LoadOptions): Uint8Array {
  const marks = new Uint8Array(text.length);
  const starts: number[] = [];
  loadAll(text, null, {
    ...options,
    listener(event, { position, kind }) {
      if (event === 'open') return void starts.push(position);
      const start = starts.pop();
      if (kind === 'scalar') marks.fill(1, start, position);
    },
  });
  return marks;
}
