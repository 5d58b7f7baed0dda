// Finds the generated values in the text of a live field, and says which of them the ledger has.

import { groupBy } from '../../../lib/memo.ts';
import { isBare, isToken, type Landing, type LandingKind, textKindOf } from '../draws.ts';
import type { Ledger, LedgerSlot, ValueOwner } from '../ledger/format.ts';
import type { LedgerSession } from '../ledger/session.ts';
import { byRecency, valuesOf } from '../ledger/slots.ts';
import { isLeftover } from '../live.ts';
import { makesToken, natureOf } from '../template/functions.ts';
import { tokenKey, tokenKeysOf, tokensIn } from '../text/crypto.ts';
import { extractValues, type ValueRange } from '../text/extract.ts';
import { ownerAt } from '../text/owners.ts';
import { placesOf, type TextPlace } from '../text/places.ts';
import type { Range } from '../text/spans.ts';
import type { Standing } from './decide.ts';

/** A value in a live field. */
export interface LiveValue extends ValueRange {
  text: string;
  edges: string;
  place: TextPlace;
  owner: ValueOwner;
  /** Absent if the ledger does not have it. */
  slot?: LedgerSlot;
  standing: Standing;
  /** A rotation has given it up. */
  isReleased: boolean;
}

/** A shorter value is known only where `extractValues` finds it. */
const SHORTEST_SEARCHED = 6;
const LIST_EDGES = /^[,;|\s"'[\]]*$/;

export function kindOfSlot(slot: LedgerSlot, ledger: Ledger): LandingKind {
  const makers = valuesOf(slot, ledger).map(({ madeBy }) => madeBy);
  const [madeBy = '', nature] = [makers[0], natureOf(makers[0] ?? '')];
  if (slot.text !== undefined || !makesToken(nature)) return textKindOf(makers.map(natureOf));
  return madeBy === 'encryptAES' ? 'cipher' : (nature as LandingKind);
}

/** A certificate's slot also stands for its key. */
export function slotsOfKind(slots: readonly LedgerSlot[], kind: LandingKind, ledger: Ledger): LedgerSlot[] {
  return slots.filter((slot) => {
    const own = kindOfSlot(slot, ledger);
    return !slot.isWholeField && (own === kind || (own === 'certificate' && kind === 'key'));
  });
}

function textsToFind(slot: LedgerSlot, ledger: Ledger): string[] {
  const [value] = valuesOf(slot, ledger);
  if (slot.text !== undefined || !value || Array.isArray(value.content)) return slot.text ? [slot.text] : [];
  const { content, madeBy } = value;
  if (isToken({ kind: kindOfSlot(slot, ledger) })) return [...tokenKeysOf(content, madeBy), String(content)];
  const text = String(content);
  return slot.owner.place === undefined ? [text, text.toLowerCase(), text.toUpperCase()] : [text];
}

/** The characters before and after a range. Letters and digits are all alike, since they may be a supplied secret's. */
export function edgesOf(text: string, { start, end }: Range): string {
  return `${text[start - 1] ?? '\n'}${text[end] ?? '\n'}`.replace(/[\p{L}\p{N}]/gu, 'a').replace('\r', '\n');
}

/**
 * The values of one kind in `live`. `landings` are those of the same kind in the rendered field, and `slots` the
 * ledger's. In `ann=A,bob=B`, where only A has a slot, A stands as `live` and B as `changed`. The text of a reference
 * or a stand-in is no value.
 */
export function liveValuesIn(
  live: string,
  landings: readonly Landing[],
  slots: readonly LedgerSlot[],
  cluster: string,
  session: LedgerSession,
): LiveValue[] {
  const { ledger, digest } = session;
  const [first] = landings as [Landing];
  const slotsByText = groupBy(slots.toSorted(byRecency(cluster)), (slot) => textsToFind(slot, ledger));
  const found = isToken(first) ? tokensOf(live, first) : textsOf(live, landings, slotsByText, ledger);

  const places = placesOf(live, found);
  const values = found.map((range, index): LiveValue => {
    const place = places[index] as TextPlace;
    const inText = ownerAt(place, digest);
    const known = slotsByText.get(tokenKey({ kind: first.kind, text: range.text })) ?? [];
    const slot = known.find(({ owner }) => owner.place === inText.place && owner.name === inText.name) ?? known[0];
    const wasDisplaced =
      (slot?.isDormant || slot?.displacedAt) && !slot.isRequested && !slot.deployedIn?.includes(cluster);
    const standing = !slot ? 'changed' : wasDisplaced ? 'returned' : 'live';
    const owner = { ...slot?.owner, ...inText };
    const isReleased = known.some((each) => each.isReleased);
    return { ...range, edges: edgesOf(live, range), place, owner, slot, standing, isReleased };
  });
  const hasLeftover = isLeftover(live);
  const wordAround = ({ start, end }: Range): string =>
    (/\S*$/.exec(live.slice(Math.max(0, start - 200), start))?.[0] ?? '') +
    /^\S*/.exec(live.slice(start, end + 200))?.[0];
  return values.filter(
    (value) => value.slot || !hasLeftover || !(isLeftover(value.text) || isLeftover(wordAround(value))),
  );
}

type Found = ValueRange & { text: string };

function tokensOf(live: string, landing: Landing): Found[] {
  const tokens = tokensIn(live, landing.kind === 'cipher').filter(({ kind }) => kind === landing.kind);
  // A key that somebody has put there may be of a format that Helm does not write.
  const isOtherFormat = tokens.length === 0 && isBare(landing) && landing.kind !== 'certificate';
  return isOtherFormat ? [{ start: 0, end: live.length, text: live }] : tokens;
}

/** Finds plain values: the ledger's by their text, and then the others by what stands around them. */
function textsOf(
  live: string,
  landings: readonly Landing[],
  slotsByText: Map<string, LedgerSlot[]>,
  ledger: Ledger,
): Found[] {
  const [first] = landings as [Landing];
  const rendered = first.field.text;
  const holes = landings.map((each) => ({ ...each, isInLoop: each.draws.some((draw) => draw.first.origin.isInLoop) }));
  const isAlone = rendered.trim() === first.text.trim() && first.field.landings.length === 1;
  const separators = holes.slice(1).map((hole, index) => rendered.slice(holes[index]?.end, hole.start));
  const separator = separators.find((each) => each.length <= 3);

  /** Someone may have added to a value, so it is known only between the same characters as before. */
  const isIntact = (slot: LedgerSlot, range: Range): boolean => {
    const edges = edgesOf(live, range);
    if (range.end - range.start === live.trim().length) return true;
    const isListed =
      slot.owner.isInLoop === true || slot.owner.entry !== undefined || (slot.owner.place === '' && !isAlone);
    if (isListed && LIST_EDGES.test(edges)) return true;
    if (slot.edges === undefined) return !edges.includes('a') && !isAlone;
    return edges === slot.edges && !(isAlone && edges === '\n\n');
  };
  const known = [...slotsByText]
    .filter(([text]) => text.length >= SHORTEST_SEARCHED || text === live)
    // What was adopted as one value may turn out to be a list, once a revision has more than one entry.
    .filter(
      ([text, [slot]]) =>
        !(separator && text.includes(separator) && valuesOf(slot as LedgerSlot, ledger)[0]?.parameters === ''),
    )
    .flatMap(([text, slots]) => {
      const ranges: Range[] = [];
      for (let start = live.indexOf(text); start >= 0; start = live.indexOf(text, start + text.length))
        ranges.push({ start, end: start + text.length });
      return ranges.filter((range) => slots.some((slot) => isIntact(slot, range)));
    })
    .sort((a, b) => b.end - b.start - (a.end - a.start));

  const pieces = live.trim().split(/[,;|\s]+/);
  const isList = pieces.length > 1 && holes[0]?.isInLoop && pieces.every((piece) => piece.length === first.text.length);
  if (isAlone && known.length === 0 && !isList) {
    const isPadded = !isBare(first);
    const start = isPadded ? live.length - live.trimStart().length : 0;
    const end = isPadded ? live.trimEnd().length : live.length;
    return [{ start, end, text: live.slice(start, end) }];
  }
  const tokens = tokensIn(live);
  const fixed =
    rendered.length - landings.reduce((sum, { text }) => sum + text.length, 0) > 0 ? fixedWords(landings) : new Set();
  // A value that was adopted may have been misread by a revision that writes the key in another form.
  const isAdopted = ({ start, end }: Range): boolean =>
    slotsByText.get(live.slice(start, end))?.every((slot) => valuesOf(slot, ledger)[0]?.parameters === '') === true;
  const isRead = new Uint8Array(live.length + 1);
  const generated = known.filter((range) => !isAdopted(range));
  const extracted = generated.length < known.length && !isAlone ? extractValues(rendered, holes, live, generated) : [];
  const startsOf = new Map(extracted.filter(({ isUnsure }) => !isUnsure).map((range) => [range.start, range]));
  for (const start of startsOf.keys()) isRead[start] = 1;
  const holdsMore = ({ start, end }: Range): boolean =>
    isRead.subarray(start + 1, end).includes(1) ||
    (end - start === live.length && (startsOf.get(start)?.end ?? end) < end);
  const trusted = known.filter((range) => !isAdopted(range) || !holdsMore(range));
  return extractValues(rendered, holes, live, trusted)
    .map((range) => ({ ...range, text: live.slice(range.start, range.end) }))
    .filter(({ text, start, end }) => {
      if (slotsByText.has(text)) return true;
      const isOtherToken = first.forms !== undefined && tokens.some((token) => token.start < end && start < token.end);
      return !isOtherToken && !fixed.has(`${live.slice(Math.max(0, start - 3), start)}${text}`);
    });
}

/** The supplied values in a rendered field, each with the signs before it. They stay, whatever is generated beside them. */
function fixedWords(landings: readonly Landing[]): Set<string> {
  const { text } = (landings[0] as Landing).field;
  const holes = landings.map((each) => ({ ...each, isInLoop: false }));
  const starts = new Set(landings.map(({ start }) => start));
  const others = extractValues(text, holes, text, landings).filter(({ start }) => !starts.has(start));
  return new Set(others.map(({ start, end }) => text.slice(Math.max(0, start - 3), end)));
}
