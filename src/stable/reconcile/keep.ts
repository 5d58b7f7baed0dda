// Makes the chart give the values that must be kept: those in the ledger, and those that are live and not in it.
import { Failures, type PurserError } from '../../errors/error.ts';
import type { Call } from '../calls.ts';
import { fieldId, isBinary, type OutputField } from '../fields.ts';
import { cannotAdopt } from '../live.ts';
import type { View } from '../lookups.ts';
import { keepsAll, recover } from '../recover.ts';
import { type Run, unlessRefused } from '../runner.ts';
import { isPassword, natureOf } from '../template/functions.ts';
import { byAuthority } from './bind.ts';
import type { Reconciliation } from './context.ts';
import type { Target } from './influence.ts';
import { isBare } from './slots.ts';
import type { Unit } from './units.ts';

/** A field's value that is not to change. */
export interface Claim {
  target: Target;
  value: string;
  isLive: boolean;
}

export interface Kept {
  base: Run;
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
  const all = (await Promise.all(byAuthority(targets).map((target) => claimOn(target, first, context)))).flatMap(
    (claim) => claim ?? [],
  );
  const isMet = (run: Run, { target, value }: Claim): boolean => run.output.at(target.position)?.value === value;
  const settled = new Set(all.filter((claim) => isMet(first, claim)).flatMap(({ target }) => target.units));
  const claims = all.filter((claim) => !isMet(first, claim));

  const undo = new Map<Claim, (() => void)[]>();
  for (const claim of claims.filter(({ target }) => !release.landings[target.id]?.isPinned)) {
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
    const failed = [...undo].filter(([claim]) => !trial || (isBare(claim.target) && !isMet(trial, claim)));
    for (const step of failed.flatMap(([, steps]) => steps)) step();
    base = trial && failed.length === 0 ? trial : await runner.run(draws, hidden);
  }

  const failures = new Failures();
  const pins: Claim[] = [];
  for (const claim of claims) {
    const { target, value, isLive } = claim;
    const field = base.output.at(target.position) ?? target.field;
    const isAlone = isBare(target);
    const agrees =
      passwordsIn(target).every((unit) => settled.has(unit) || !draws.isNew(unit)) &&
      isLive &&
      !(isAlone && target.visible.size > 0);
    if (isMet(base, claim) || agrees) {
      if (isLive) context.notify(`kept the live value of ${describe(field)}`);
    } else if (isAlone && field.holder === 'Secret' && (field.path[0] === 'data' || !isBinary(value))) {
      pins.push(claim);
    } else if (!keepsAll(field.value, value)) {
      if (field.holder === 'Secret')
        failures.add(refusal(claim, 'the generated part cannot be read out of it', context));
      else context.notify(`${describe(field)} gets a new value, since the live one cannot be adopted`);
    }
  }
  failures.throwIfAny();
  return { base, pins };
}

async function claimOn(
  target: Target,
  run: Run,
  { release, draws, live, rotated, templates, notify }: Reconciliation,
): Promise<Claim | undefined> {
  const landing = release.landings[target.id];
  const passwords = passwordsIn(target);
  const hasNewPassword = passwords.some((unit) => draws.isNew(unit));
  if (landing?.value !== undefined) {
    // The same templates and the same draws give another value only when an input has changed, which it is to follow.
    const mayHaveMoved =
      landing.isPinned ||
      hasNewPassword ||
      (isBare(target) && (landing.templates !== templates || target.visible.size > 0));
    return mayHaveMoved && passwords.length > 0 ? { target, value: landing.value, isLive: false } : undefined;
  }

  const field = run.output.at(target.position);
  const isReissued =
    passwords.length === 0 &&
    field?.holder === 'Secret' &&
    target.units.some((unit) => unit.nature !== 'time' && draws.isNew(unit));
  const isFindable = field && fieldId(field) === target.id && (field.holder === 'Secret' || target.visible.size > 0);
  const isKnown = landing?.slots.some(({ kind }) => isPassword(natureOf(kind)) || isReissued);
  if (isKnown || rotated.includes(target.id) || !isFindable || !(hasNewPassword || isReissued)) return undefined;

  const value = await live.valueOf(field);
  if (value !== undefined && isReissued)
    notify(`${describe(field)} is issued anew, once: certificates and salted hashes are not adopted`);
  return value === undefined || isReissued ? undefined : { target, value, isLive: true };
}

/** The passwords that the field must go on holding. Behind a hash or a certificate there is none to keep. */
function passwordsIn({ units, visible }: Target): Unit[] {
  return (visible.size > 0 ? [...visible.keys()] : units).filter(
    ({ nature }) => isPassword(nature) && (visible.size > 0 || units.every((unit) => isPassword(unit.nature))),
  );
}

/** Values for the claim's units that should make the chart give the claimed value. */
function solve(
  { target, value, isLive }: Claim,
  run: Run,
  settled: ReadonlySet<Unit>,
  targets: readonly Target[],
  { draws }: Reconciliation,
): Map<Unit, { call: Call; value: string | number }> {
  const solution = new Map<Unit, { call: Call; value: string | number }>();
  const open = passwordsIn(target).filter(
    (unit) => unit.calls.length === 1 && !settled.has(unit) && (!isLive || draws.isNew(unit)),
  );
  const calls = new Map(
    open.flatMap((unit) => run.calls.filter(({ key }) => key === unit.first.key).map((call) => [unit, call] as const)),
  );
  if (isBinary(value)) return solution;

  const found = recover(
    run.output.at(target.position)?.value ?? '',
    [...calls.values()].map((call) => String(call.value)),
    value,
  );
  // `lower`, `trunc` and the like leave their own result unchanged, so for a lone unseen draw the value itself is worth a try.
  const isLone =
    isBare(target) && target.units.length === 1 && !targets.some(({ visible }) => visible.has(target.units[0] as Unit));
  for (const [unit, call] of calls) {
    const text = isLone ? value : found.get(String(call.value));
    if (text !== undefined && (unit.nature !== 'number' || /^-?\d{1,15}$/.test(text)))
      solution.set(unit, { call, value: unit.nature === 'number' ? Number(text) : text });
  }
  return solution;
}

export function refusal({ target }: Claim, reason: string, { owner }: Reconciliation): PurserError {
  return cannotAdopt(target.id, owner, reason);
}

export function describe({ owner, key }: OutputField): string {
  return `${owner.kind} ${owner.namespace}/${owner.name} (${key})`;
}
