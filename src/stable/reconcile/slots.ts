// Within one field, tells which of today's draws is which of the ledger's.
import type { Landing, Slot } from '../ledger/format.ts';
import { natureOf } from '../template/functions.ts';
import type { Fingerprint } from './draws.ts';
import { passwordsIn, type Target } from './influence.ts';
import type { Unit } from './units.ts';

type Clues = Omit<Slot, 'draw' | 'isDormant'>;
/** What a slot is known by in one attempt at pairing; undefined if it has no such clue. */
type Naming = (clues: Clues) => string | undefined;

export function cluesOf(unit: Unit, { visible }: Target, fingerprint: Fingerprint): Clues {
  const { site, chain, entry, entryContent, args, nature } = unit.first;
  const text = visible.get(unit);
  const short = (part: string): string => fingerprint(part).slice(0, 8);
  return {
    kind: nature === 'text' || nature === 'number' ? `${site.name} ${short(args)}` : site.name,
    site: short([...chain, site].map(({ source }) => source).join('\n')),
    entry: entry && short(entry),
    entryContent: entryContent && short(entryContent),
    around: text ? [text.before, text.after, ...text.above].map(short) : [],
  };
}

export interface Matching {
  pairs: Map<Unit, Slot>;
  /** Passwords have gone from the field and others have come, and nothing tells whether they are the same. */
  isAmbiguous: boolean;
}

const TEXT_WIDTHS = [6, 5, 4, 3, 2];
const textOf =
  (width: number): Naming =>
  ({ around }) =>
    around.length >= width ? around.slice(0, width).join() : undefined;
const all =
  (...namings: Naming[]): Naming =>
  (clues) => {
    const names = namings.map((naming) => naming(clues));
    return names.includes(undefined) ? undefined : names.join(' ');
  };
const bySite: Naming = ({ site }) => site;
const byEntry: Naming = ({ entry }) => entry;
const byNamedEntry: Naming = ({ entry }) => entry || undefined;
const byEntryContent: Naming = ({ entryContent }) => entryContent || undefined;

export function matchSlots(target: Target, landing: Landing, templates: string, fingerprint: Fingerprint): Matching {
  const clues = new Map(target.units.map((unit) => [unit, cluesOf(unit, target, fingerprint)]));
  const pairs = new Map<Unit, Slot>();
  const free = new Set(landing.slots);
  const { holder } = target.field;

  /** A password in a Secret outlasts a change of its length or its function. */
  const isCompatible = (now: Clues, old: Slot): boolean =>
    now.kind === old.kind || (holder === 'Secret' && natureOf(now.kind) === 'text' && natureOf(old.kind) === 'text');
  const candidates = (unit: Unit, agrees: (now: Clues, old: Slot) => boolean): Slot[] => {
    const now = clues.get(unit) as Clues;
    return pairs.has(unit) ? [] : [...free].filter((old) => agrees(now, old) && isCompatible(now, old));
  };
  const pairInOrder = (agrees: (now: Clues, old: Slot) => boolean): void => {
    for (const unit of target.units) {
      const [slot] = candidates(unit, agrees);
      if (slot && free.delete(slot)) pairs.set(unit, slot);
    }
  };
  /** Pairs by a name that only one has on each side, counting those that are paired already. */
  const pairByName = (naming: Naming, mayPair: (now: Clues, old: Slot) => boolean = () => true): void => {
    const [present, stored] = [[...clues.values()], landing.slots].map((side) => uniqueNames(side, naming));
    pairInOrder((now, old) => present?.has(now) === true && present.get(now) === stored?.get(old) && mayPair(now, old));
  };

  pairByName(all(bySite, byEntryContent));
  pairByName(all(bySite, byNamedEntry));
  for (const width of TEXT_WIDTHS) pairByName(all(byEntry, textOf(width)));
  pairByName(all(byEntry, textOf(1)), (now, old) => now.site === old.site);
  // An entry that was edited has another name, but the text that says whose password it is has stayed.
  const isTold = (now: Clues, old: Slot): boolean =>
    now.entry === '' ||
    old.entry === '' ||
    landing.slots.length + clues.size > 2 ||
    now.around.join() === old.around.join();
  for (const width of TEXT_WIDTHS) pairByName(textOf(width), isTold);

  // What nothing tells apart goes by its order. Where others from the same loop have been told, the rest are new entries.
  const told = new Set([...pairs.values()].map(({ site, entry }) => `${site} ${entry}`));
  const isSameCall = (now: Clues, old: Slot): boolean => now.site === old.site && now.entry === old.entry;
  const isSameText = (now: Clues, old: Slot): boolean => now.around.join() === old.around.join();
  pairInOrder((now, old) => isSameCall(now, old) && isSameText(now, old));
  pairInOrder((now, old) => isSameCall(now, old) && !told.has(`${now.site} ${now.entry}`));

  // What is left may be a line that an upgrade has rewritten, or one component gone and another come.
  const isUpgrade = landing.templates !== templates;
  const mayBeRewritten = (now: Clues, old: Slot): boolean =>
    !old.isDormant && (now.entry === old.entry || now.entry === '' || old.entry === '');
  const isAlike = (now: Clues, old: Slot): boolean =>
    !old.isDormant && (now.around.length === 0) === (old.around.length === 0);
  const [left, ...more] = target.units.filter((unit) => candidates(unit, mayBeRewritten).length > 0);
  const isOnlyChoice = left !== undefined && more.length === 0 && candidates(left, mayBeRewritten).length === 1;
  const isPosition = !holder && /\[\d+\]/.test(target.field.key);
  if (isOnlyChoice && !isPosition && (isUpgrade || clues.size + landing.slots.length === 2)) {
    pairInOrder((now, old) => mayBeRewritten(now, old) && isAlike(now, old));
  }
  if (holder === 'Secret' && target.isBare && !isList(landing)) pairInOrder(isAlike);

  const isLost = (unit: Unit): boolean => candidates(unit, mayBeRewritten).length > 0;
  return { pairs, isAmbiguous: isUpgrade && holder === 'Secret' && !target.isBare && passwordsIn(target).some(isLost) };
}

function uniqueNames(side: readonly Clues[], naming: Naming): Map<Clues, string> {
  const names = side.map(naming);
  return new Map(
    side.flatMap((clues, index) => {
      const name = names[index];
      return name !== undefined && names.indexOf(name) === names.lastIndexOf(name) ? [[clues, name]] : [];
    }),
  );
}

/** Whether the field has held the values of several entries. It stays a list when only one is left. */
export function isList(landing: Pick<Landing, 'slots'> | undefined): boolean {
  return new Set(landing?.slots.map(({ entry }) => entry).filter(Boolean)).size > 1;
}
