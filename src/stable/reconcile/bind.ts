// Gives each of today's calls the draw that the ledger has for the place where it lands. A call site and a counter
// would not do: a new list entry or a moved template shifts them, and one password would take another's value.
import { Failures, PurserError } from '../../errors/error.ts';
import type { Owner } from '../../state/store.ts';
import { parseFieldId } from '../fields.ts';
import type { Reconciliation } from './context.ts';
import type { Influence, Target } from './influence.ts';
import { cluesOf, isList, matchSlots } from './slots.ts';
import type { Unit } from './units.ts';

export function bindUnits(units: readonly Unit[], { targets, structural }: Influence, context: Reconciliation): void {
  const { draws, release } = context;
  bindByLanding(targets, context);

  const landed = new Set(targets.flatMap((target) => target.units));
  const sources = [...landed].filter((unit) => !structural.has(unit));
  const repeats = new Map<Unit, number>();
  for (const unit of units.filter((each) => !landed.has(each))) {
    const original =
      structural.has(unit) || context.isFresh(unit.first) ? undefined : originalOf(unit, sources, repeats);
    const draw = original ? draws.drawOf(original) : release.loose[context.looseKey(unit.first)];
    if (draw) draws.bind(unit, draw);
  }

  // Outside Secrets a field may be a position in a list, which shifts. The call then still leads to its draw.
  const inSecrets = new Set(targets.filter(({ field }) => field.holder === 'Secret').flatMap((target) => target.units));
  const placed = new Set(sources.map((unit) => draws.drawOf(unit)));
  for (const unit of sources.filter((each) => draws.isNew(each) && !inSecrets.has(each))) {
    const draw = release.loose[context.looseKey(unit.first)];
    if (draw && !placed.has(draw)) draws.redirect(draws.drawOf(unit), draw);
  }
}

function bindByLanding(targets: readonly Target[], context: Reconciliation): void {
  const { draws, release, templates, fingerprint, owner } = context;
  const failures = new Failures();
  const bound = new Set<Unit>();
  const claimed = new Set<string>();
  for (const target of byAuthority(targets, context)) {
    const landing = release.landings[target.id];
    if (!landing) continue;
    const { pairs, isAmbiguous } = matchSlots(target, landing, templates, fingerprint);
    for (const [unit, { draw }] of pairs) {
      // Outside Secrets a place may be a mere position in a list, so it cannot take what a Secret's key has claimed.
      if (bound.has(unit) || (claimed.has(draw) && target.field.holder !== 'Secret')) continue;
      draws.bind(unit, draw);
      bound.add(unit);
      claimed.add(draw);
    }
    if (isAmbiguous && !target.units.every((unit) => bound.has(unit))) failures.add(ambiguous(target, owner));
  }
  failures.throwIfAny();
}

/** A key of a Secret that is one value alone has the first word. A mere copy has none. */
export function byAuthority(targets: readonly Target[], context: Reconciliation): Target[] {
  const rank = (target: Target): number =>
    (target.field.holder === 'Secret' ? 0 : 4) + (target.isBare ? 0 : 2) + (target.visible.size > 0 ? 0 : 1);
  return targets.filter((target) => !isCopyOfAnotherEntry(target, targets, context)).sort((a, b) => rank(a) - rank(b));
}

/** A key that repeats one entry of a list in another key, such as its first, goes with the list when that changes. */
function isCopyOfAnotherEntry(
  target: Target,
  targets: readonly Target[],
  { release, fingerprint }: Reconciliation,
): boolean {
  const landing = release.landings[target.id];
  const slot = landing?.slots[0];
  if (!target.isBare || !slot?.entry || isList(landing)) return false;
  if (target.units.some((unit) => ['', slot.entry].includes(cluesOf(unit, target, fingerprint).entry))) return false;
  return targets.some((other) => {
    const stored = release.landings[other.id];
    return (
      other.field.holder === 'Secret' &&
      stored?.slots.some(({ draw }) => draw === slot.draw) &&
      (!other.isBare || isList(stored))
    );
  });
}

/**
 * A checksum annotation runs the Secret's template a second time. Answering with the first run's values makes it the
 * checksum of the real Secret, so that pods restart when, and only when, that changes.
 */
function originalOf(echo: Unit, sources: readonly Unit[], repeats: Map<Unit, number>): Unit | undefined {
  const { site, chain, entry, scope, args, nature } = echo.first;
  const alike = sources.filter(
    ({ first, calls }) =>
      first.site === site && calls.length === echo.calls.length && (nature !== 'text' || first.args === args),
  );
  const likeness = ({ first }: Unit): number => {
    const shared = chain.toReversed().findIndex((link, depth) => link !== first.chain.at(-1 - depth));
    return (first.scope === scope ? 1e4 : 0) + (first.entry === entry ? 1e2 : 0) + (shared < 0 ? chain.length : shared);
  };
  // Among equals, as in a loop over replicas, each is repeated in turn.
  const [original] = alike.toSorted(
    (a, b) => likeness(b) - likeness(a) || (repeats.get(a) ?? 0) - (repeats.get(b) ?? 0),
  );
  if (original) repeats.set(original, (repeats.get(original) ?? 0) + 1);
  return original;
}

function ambiguous({ id }: Target, { project, application }: Owner): PurserError {
  const { namespace, name, key } = parseFieldId(id);
  return new PurserError(
    'adoption',
    `the chart has changed how it writes the key ${key} of Secret ${namespace}/${name}, and its stored passwords cannot be told apart`,
    `Supply them as values, or replace them: purser rotate ${application} --project ${project} ${name}/${key}`,
  );
}
