// Within one field, tells which of today's draws is which of the ledger's.
import type { Landing, Slot } from '../ledger/format.ts';
import { layersOf } from '../recover.ts';
import { isPassword, natureOf } from '../template/functions.ts';
import type { Fingerprint } from './draws.ts';
import type { Target } from './influence.ts';
import { tracesOf, type Unit } from './units.ts';

export type Clues = Omit<Slot, 'draw' | 'isDormant'>;

export function cluesOf(unit: Unit, { visible }: Target, fingerprint: Fingerprint): Clues {
  const { site, chain, entry, args, nature } = unit.first;
  const text = visible.get(unit);
  const short = (...parts: string[]): string => fingerprint(...parts).slice(0, 10);
  return {
    kind: nature === 'text' || nature === 'number' ? `${site.name} ${short(args)}` : site.name,
    site: short(...[...chain, site].map(({ source }) => source)),
    entry: entry && short(entry),
    ...(text && { around: [short(text.before), short(text.after), short(text.above)] }),
  };
}

/** Whether the field is one generated value and nothing else. */
export function isBare({ field, visible, units }: Target): boolean {
  if (visible.size === 0)
    return units.every(({ nature }) => isPassword(nature)) && /^\S+$/.test(field.value) && !field.value.includes('://');
  const layers = layersOf(field.value).map((layer) => layer.trim());
  return [...visible.keys()].some(
    (unit) => isPassword(unit.nature) && layers.includes(tracesOf(unit)[0]?.trim() ?? ''),
  );
}

export interface Matching {
  pairs: Map<Unit, Slot>;
  /** Passwords have gone from the field and others have come, and nothing tells whether they are the same. */
  isAmbiguous: boolean;
}

export function matchSlots(target: Target, landing: Landing, templates: string, fingerprint: Fingerprint): Matching {
  const clues = new Map(target.units.map((unit) => [unit, cluesOf(unit, target, fingerprint)]));
  const pairs = new Map<Unit, Slot>();
  const free = new Set(landing.slots);
  const isInSecret = target.field.holder === 'Secret';

  /** A password in a Secret outlasts a change of its length or its function. */
  const isCompatible = (now: Clues, old: Slot): boolean => {
    const [nature, oldNature] = [now, old].map(({ kind }) => natureOf(kind));
    return now.kind === old.kind || (isInSecret && nature === 'text' && oldNature === 'text');
  };
  const candidates = (unit: Unit, agrees: (now: Clues, old: Slot) => boolean): Slot[] => {
    const now = clues.get(unit) as Clues;
    return pairs.has(unit) ? [] : [...free].filter((old) => isCompatible(now, old) && agrees(now, old));
  };
  const pair = (agrees: (now: Clues, old: Slot) => boolean, mustBeUnique = false): void => {
    for (const unit of target.units) {
      const [slot, ...others] = candidates(unit, agrees);
      const hasRival = (): boolean =>
        others.length > 0 ||
        target.units.some((rival) => rival !== unit && candidates(rival, agrees).includes(slot as Slot));
      if (!slot || (mustBeUnique && hasRival())) continue;
      pairs.set(unit, slot);
      free.delete(slot);
    }
  };

  const isSameText = (now: Clues, old: Slot, parts: number): boolean =>
    now.around?.slice(0, parts).every((part, index) => part === old.around?.[index]) ?? false;
  const isSameCall = (now: Clues, old: Slot): boolean => now.entry === old.entry && now.site === old.site;
  const isNamedByPrefix = (now: Clues): boolean =>
    [[...clues.values()], landing.slots].every(
      (all) => all.filter(({ around }) => around?.[0] === now.around?.[0]).length === 1,
    );

  pair((now, old) => isSameCall(now, old) && isSameText(now, old, 3));
  pair((now, old) => isSameCall(now, old) && isSameText(now, old, 2));
  pair((now, old) => now.entry === old.entry && isSameText(now, old, 3));
  pair((now, old) => now.entry === old.entry && isSameText(now, old, 2));
  pair((now, old) => now.entry === old.entry && isSameText(now, old, 1) && isNamedByPrefix(now));
  // In a loop without named entries, a line that stands out from lines that have stayed is a new entry.
  const toldByText = new Set([...pairs.values()].map(({ site }) => site));
  pair((now, old) => isSameCall(now, old) && (now.entry !== '' || !now.around || !toldByText.has(now.site)));
  pair((now, old) => (now.entry === '' || old.entry === '') && isSameText(now, old, 2), true);

  // What is left may be a line that an upgrade has rewritten, or one component gone and another come.
  const isUpgrade = landing.templates !== templates;
  const isAlike = (now: Clues, old: Slot): boolean => !old.isDormant && !now.around === !old.around;
  const mayBeRewritten = (now: Clues, old: Slot): boolean =>
    isAlike(now, old) && (now.entry === old.entry || now.entry === '' || old.entry === '');
  if (isUpgrade || (target.units.length === 1 && landing.slots.length === 1)) pair(mayBeRewritten, true);
  if (isInSecret && isBare(target)) pair(isAlike);

  const isLost = (unit: Unit): boolean => isPassword(unit.nature) && candidates(unit, mayBeRewritten).length > 0;
  return { pairs, isAmbiguous: isUpgrade && isInSecret && !isBare(target) && target.units.some(isLost) };
}
