// Makes the chart give the values that must be kept: those in the ledger, and those that are live and not in it.
import { Failures, type PurserError } from '../../errors/error.ts';
import type { Call } from '../calls.ts';
import { isBinary } from '../fields.ts';
import { cannotAdopt } from '../live.ts';
import type { View } from '../lookups.ts';
import { keepsAll, recover } from '../recover.ts';
import { type Run, unlessRefused } from '../runner.ts';
import { byAuthority } from './bind.ts';
import { type Claim, claimOn, describe } from './claims.ts';
import type { Reconciliation } from './context.ts';
import { passwordsIn, type Target } from './influence.ts';
import type { Unit } from './units.ts';

export interface Kept {
  base: Run;
  /** Whether a live value has taken the place of one in the ledger. */
  hasReplaced: boolean;
  /** Claims that no draw can meet, as when a key is spliced from many. The value itself stands in. */
  pins: Claim[];
}

export async function keepValues(
  targets: readonly Target[],
  first: Run,
  hidden: View,
  context: Reconciliation,
): Promise<Kept> {
  const { draws, runner, release } = context;
  const all = (
    await Promise.all(byAuthority(targets, context).map((target) => claimOn(target, first, context)))
  ).flatMap((claim) => claim ?? []);
  const isMet = (run: Run, { target, value }: Claim): boolean => run.output.at(target.position)?.value === value;
  const settled = new Set(all.filter((claim) => isMet(first, claim)).flatMap(({ target }) => target.units));
  const claims = all.filter((claim) => !isMet(first, claim));

  const undo = new Map<Claim, (() => void)[]>();
  for (const claim of claims.filter(({ target, isLive }) => isLive || !release.landings[target.id]?.isPinned)) {
    const steps = [...solve(claim, first, settled, targets, context)].map(([unit, { call, value }]) => {
      const before = draws.drawOf(unit);
      const after = draws.override(call, value);
      settled.add(unit);
      return (): void => {
        draws.redirect(after, before);
        settled.delete(unit);
      };
    });
    if (steps.length > 0) undo.set(claim, steps);
  }

  let base = first;
  if (undo.size > 0) {
    // A value that is not valid YAML where the chart leaves it unquoted makes Helm fail.
    const trial = await unlessRefused(runner.run(draws, hidden));
    const failed = [...undo].filter(([claim]) => !trial || (claim.target.isBare && !isMet(trial, claim)));
    for (const step of failed.flatMap(([, steps]) => steps)) step();
    base = trial && failed.length === 0 ? trial : await runner.run(draws, hidden);
  }

  const failures = new Failures();
  const pins: Claim[] = [];
  for (const claim of claims) {
    const { target, value, isLive } = claim;
    const field = base.output.at(target.position) ?? target.field;
    const isAlone = target.isBare;
    const agrees =
      passwordsIn(target).every((unit) => settled.has(unit) || !draws.isNew(unit)) &&
      isLive &&
      !(isAlone && target.visible.size > 0);
    if (isMet(base, claim) || agrees || (!isAlone && keepsAll(field.value, value))) {
      if (isLive) context.notify(`kept the live value of ${describe(field)}`);
    } else if (isAlone && field.holder === 'Secret' && (field.path[0] === 'data' || !isBinary(value))) {
      pins.push(claim);
    } else {
      if (field.holder === 'Secret')
        failures.add(refusal(claim, 'the generated part cannot be read out of it', context));
      else context.notify(`${describe(field)} gets a new value, since the live one cannot be adopted`);
    }
  }
  failures.throwIfAny();
  return { base, pins, hasReplaced: claims.some(({ target, isLive }) => isLive && target.id in release.landings) };
}

/** Values for the claim's units that should make the chart give the claimed value. */
function solve(
  { target, value, isLive }: Claim,
  run: Run,
  settled: ReadonlySet<Unit>,
  targets: readonly Target[],
  { draws }: Reconciliation,
): Map<Unit, { call: Call; value: string }> {
  const solution = new Map<Unit, { call: Call; value: string }>();
  const open = passwordsIn(target).filter(
    (unit) => unit.calls.length === 1 && !settled.has(unit) && (!isLive || draws.isNew(unit)),
  );
  const calls = new Map(
    open.flatMap((unit) => run.calls.filter(({ key }) => key === unit.first.key).map((call) => [unit, call] as const)),
  );
  if (isBinary(value)) return solution;

  const traceOf = (unit: Unit, call: Call): string => target.visible.get(unit)?.form(String(call.value)) ?? '';
  const found = recover(
    run.output.at(target.position)?.value ?? '',
    [...calls].filter(([unit]) => target.visible.has(unit)).map(([unit, call]) => traceOf(unit, call)),
    value,
  );
  // `trunc`, `replace` and the like leave their own result unchanged, so for a lone unseen draw the value itself is worth a try.
  const isLone =
    target.isBare && target.units.length === 1 && !targets.some(({ visible }) => visible.has(target.units[0] as Unit));
  for (const [unit, call] of calls) {
    const text = isLone ? value : found.get(traceOf(unit, call));
    if (text !== undefined && (unit.nature !== 'number' || /^-?\d{1,19}$/.test(text)))
      solution.set(unit, { call, value: text });
  }
  return solution;
}

export function refusal({ target }: Claim, reason: string, { owner }: Reconciliation): PurserError {
  return cannotAdopt(target.id, owner, reason);
}
