// What the slots of a ledger mean. A slot is one value in one field. It starts as a proposal, is deployed once a render
// has seen it live, and goes dormant when the field holds something else.

import type { Ledger, LedgerSlot, StoredValue, ValueOwner } from './format.ts';

/** Where the ledger keeps a chart's value that lands in no field, such as one that only feeds a checksum. */
export function callFieldId(release: string, call: string): string {
  return `call//${release}/${call}`;
}

/** The same for `ref+generated://NAME`. */
export function referenceFieldId(madeBy: string): string {
  return `generated//generated/${madeBy.replace('ref+generated://', '')}`;
}

export function isCallField(id: string): boolean {
  return id.startsWith('call/');
}

export function valuesOf(slot: LedgerSlot, { values }: Ledger): StoredValue[] {
  return slot.values.map((id) => values[id] as StoredValue);
}

/** The ids of its values, and of those that they were made from. */
export function idsBehind({ values, inputs = [] }: LedgerSlot): string[] {
  return [...values, ...inputs];
}

/** Whether a rotation has given up the slot, or one of its values. */
export function isRetired(slot: LedgerSlot, ledger: Ledger): boolean {
  return slot.isReleased === true || valuesOf(slot, ledger).some((value) => value.isRetired);
}

/** Whether the slot has been live, or may have been. Any other is a mere proposal. */
export function mayHaveBeenDeployed({ deployedAt, presumed }: LedgerSlot): boolean {
  return deployedAt !== undefined || presumed !== undefined;
}

/** The slots that stand for a field's present state: a pending restore, else what is deployed, else what is proposed. */
export function currentSlots(slots: readonly LedgerSlot[], ledger: Ledger): LedgerSlot[] {
  const usable = slots.filter((slot) => !isRetired(slot, ledger) && (slot.isRequested || !slot.isDormant));
  const requested = new Set(usable.filter((slot) => slot.isRequested).map(({ owner }) => ownerKey(owner, true)));
  const standing = usable.filter(
    (slot) => slot.isRequested || (mayHaveBeenDeployed(slot) && !requested.has(ownerKey(slot.owner, true))),
  );
  return standing.length > 0 ? standing : usable;
}

/** A certificate is due when a third of its life is left. One that was never valid would be due for ever, so is not. */
export function isDue({ createdAt, expiresAt }: Pick<StoredValue, 'createdAt' | 'expiresAt'>): boolean {
  const [start, end] = [Date.parse(createdAt), Date.parse(expiresAt ?? '')];
  return end > start && Date.now() >= end - (end - start) / 3;
}

/** Whether it is the last value that the cluster had. */
export function isOwnTo(cluster: string | undefined, { deployedIn, absentIn }: LedgerSlot): boolean {
  return [deployedIn, absentIn].some((clusters) => clusters?.includes(cluster ?? ''));
}

/** Sorts the cluster's own values first, then what was deployed last, and at the end the proposals, oldest first. */
export function byRecency(cluster?: string): (a: LedgerSlot, b: LedgerSlot) => number {
  const rank = (slot: LedgerSlot): number =>
    isOwnTo(cluster, slot) ? 0 : !mayHaveBeenDeployed(slot) ? 3 : slot.isDormant ? 2 : 1;
  return (a, b) => rank(a) - rank(b) || (b.deployedAt ?? '').localeCompare(a.deployedAt ?? '');
}

/** Equal for the slots that one owner has had in a field. `withPosition` tells apart owners that look alike. */
export function ownerKey({ place, name, entry, position }: ValueOwner, withPosition = false): string {
  return [place, name, entry, withPosition ? position : undefined].join();
}

/** The text that a slot puts into its field. Format 1 did not say how a value is written. */
export function textOfSlot(slot: LedgerSlot, ledger: Ledger): string | undefined {
  const content = valuesOf(slot, ledger)[0]?.content;
  return slot.text ?? (typeof content === 'string' && slot.owner.place !== undefined ? content : undefined);
}
