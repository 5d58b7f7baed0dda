// Keeps a ledger small over years of previews and upgrades. What is deployed is never dropped, and neither is a
// password that has been.

import { followsArguments, natureOf } from '../template/functions.ts';
import type { Ledger, LedgerSlot, RenderPlan } from './format.ts';
import { idsBehind, mayHaveBeenDeployed, valuesOf } from './slots.ts';

const MAX_PLANS = 64;
const MAX_RENDERS = 32;
/** Together with what is deployed, these must fit into a Secret once they are compressed. */
const PLAN_BYTES = 400 * 1024;
const PROPOSAL_BYTES = 600 * 1024;
/** Of certificates and hashes that a field has done without since. */
const FORMER_KEPT = 3;

/** Drops old certificates and hashes, and the proposals and plans that do not fit. All that `current` uses stays. */
export function prune(ledger: Ledger, current: RenderPlan): void {
  const inUse = new Set(current.draws.map(({ value }) => value));
  const isInUse = (slot: LedgerSlot): boolean => slot.values.some((id) => inUse.has(id)) || slot.isRequested === true;
  const isReissued = (slot: LedgerSlot): boolean =>
    valuesOf(slot, ledger).some(({ madeBy }) => followsArguments(natureOf(madeBy)));
  const ageOf = (slot: LedgerSlot): string => slot.deployedAt ?? valuesOf(slot, ledger)[0]?.createdAt ?? '';
  const newestFirst = (a: LedgerSlot, b: LedgerSlot): number => ageOf(b).localeCompare(ageOf(a));
  const fields = Object.values(ledger.fields);

  const dropped = new Set<LedgerSlot>();
  for (const { slots } of fields) {
    const former = slots.filter((slot) => slot.isDormant && !slot.deployedIn && !isInUse(slot) && isReissued(slot));
    const kept = FORMER_KEPT * Math.max(1, slots.filter(({ isDormant }) => !isDormant).length);
    for (const slot of former.sort(newestFirst).slice(kept)) dropped.add(slot);
  }
  // A proposed password may have gone live since the last look, so the large and replaceable values go first.
  const proposals = fields.flatMap(({ slots }) => slots.filter((slot) => !mayHaveBeenDeployed(slot) && !isInUse(slot)));
  const behindDeployed = new Set(fields.flatMap(({ slots }) => slots.filter(mayHaveBeenDeployed).flatMap(idsBehind)));
  let bytes = 0;
  for (const slot of proposals.sort((a, b) => Number(isReissued(a)) - Number(isReissued(b)) || newestFirst(a, b))) {
    if (slot.values.every((id) => behindDeployed.has(id)) && isReissued(slot)) continue;
    bytes += JSON.stringify([slot, valuesOf(slot, ledger)]).length;
    if (bytes > PROPOSAL_BYTES) dropped.add(slot);
  }
  for (const [id, field] of Object.entries(ledger.fields)) {
    if (dropped.size > 0) field.slots = field.slots.filter((slot) => !dropped.has(slot));
    if (field.slots.length === 0 && !field.isRotating && !field.discarded) delete ledger.fields[id];
  }

  const needed = new Set([...inUse, ...fields.flatMap(({ slots }) => slots.flatMap(idsBehind))]);
  for (const id of Object.keys(ledger.values)) if (!needed.has(id)) delete ledger.values[id];
  bytes = 0;
  ledger.plans = ledger.plans.filter((plan, index) => {
    plan.renders = plan.renders.slice(0, MAX_RENDERS);
    if (plan === current) return true;
    bytes += JSON.stringify(plan).length;
    return index < MAX_PLANS && bytes <= PLAN_BYTES;
  });
}
