// Decides which fields have a value that must not change: one in the ledger, or one that is live and not in it.
import { PurserError } from '../../errors/error.ts';
import { fieldId, type OutputField, parseFieldId } from '../fields.ts';
import type { Landing } from '../ledger/format.ts';
import type { Run } from '../runner.ts';
import { isPassword, natureOf } from '../template/functions.ts';
import type { Reconciliation } from './context.ts';
import { passwordsIn, type Target } from './influence.ts';
import { cluesOf } from './slots.ts';

export interface Claim {
  target: Target;
  value: string;
  isLive: boolean;
}

export async function claimOn(target: Target, run: Run, context: Reconciliation): Promise<Claim | undefined> {
  const field = run.output.at(target.position);
  const landing = context.release.landings[target.id];
  if (!field) return undefined;
  return (
    (await liveClaim(target, field, landing, context)) ?? (landing && storedClaim(target, field, landing, context))
  );
}

async function liveClaim(
  target: Target,
  field: OutputField,
  landing: Landing | undefined,
  { draws, live, rotated, notify }: Reconciliation,
): Promise<Claim | undefined> {
  const passwords = passwordsIn(target);
  const isFindable = fieldId(field) === target.id && (field.holder === 'Secret' || target.visible.size > 0);
  const isReissued = passwords.length === 0 && field.holder === 'Secret';
  const isUnchecked = (landing?.isUnchecked || landing?.wasSupplied) && live.isInReach;
  const isKnown = landing?.slots.some(({ kind }) => isReissued || isPassword(natureOf(kind)));
  const isNew = (isReissued ? target.units : passwords).some((unit) => unit.nature !== 'time' && draws.isNew(unit));
  if (!isFindable || rotated.includes(target.id) || !(isUnchecked || (isNew && !isKnown))) return undefined;

  const value = await live.valueOf(field);
  if (value === undefined || value === field.value) return undefined;
  if (passwords.length === 0) {
    if (isReissued && isNew)
      notify(`${describe(field)} is issued anew, once: certificates and salted hashes are not adopted`);
    return undefined;
  }
  if (isUnchecked) for (const unit of passwords) draws.markNew(unit);
  return { target, value, isLive: true };
}

function storedClaim(target: Target, field: OutputField, landing: Landing, context: Reconciliation): Claim | undefined {
  const passwords = passwordsIn(target);
  if (landing.value === undefined || passwords.length === 0) return undefined;
  const claim = { target, value: landing.value, isLive: false };
  if (passwords.some((unit) => context.draws.isNew(unit))) return claim;
  if (!target.isBare) return landing.isPinned ? claim : undefined;
  if (target.visible.size > 0 || landing.fromDraws === context.fingerprint(field.value)) return claim;

  // The same draws now give another value. It follows a changed input, and holds against a changed template.
  if (landing.templates === context.templates) return undefined;
  const isSameCall = passwords.every((unit) =>
    landing.slots.some(({ site }) => site === cluesOf(unit, target, context.fingerprint).site),
  );
  if (landing.values === context.values || !isSameCall) return claim;
  const { name, key } = parseFieldId(target.id);
  throw new PurserError(
    'adoption',
    `${describe(field)} would change, and it cannot be told whether the new chart or the new values are the cause`,
    `Make the two changes one after the other, or replace it: purser rotate ${context.owner.application} ${name}/${key}`,
  );
}

export function describe({ owner, key }: OutputField): string {
  return `${owner.kind} ${owner.namespace}/${owner.name} (${key})`;
}
