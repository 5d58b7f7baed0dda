// What the slots of a ledger mean. A slot is one value in one field. It starts as a proposal, is deployed once a render
// has seen it live, and goes dormant when the field holds something else.

import { parseFieldId } from '../fields.ts';
import type { Standing } from '../keep/decide.ts';
import type { Ledger, LedgerSlot, StoredValue, ValueOwner } from './format.ts';
import type { LedgerSession } from './session.ts';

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

/**
 * Notes which of `slots` are live in `cluster`. `values` are those found there, or undefined if the field is absent or
 * empty. If A was live and now B is, B becomes deployed, and A dormant and displaced, so that `purser restore` can
 * bring it back. These are facts about the cluster, and the same whichever revision is being rendered.
 */
export function noteDeployment(
  slots: readonly LedgerSlot[],
  values: readonly { slot?: LedgerSlot; standing: Standing }[] | undefined,
  cluster: string,
  session: LedgerSession,
): void {
  const before = JSON.stringify(slots);
  const { now } = session;
  const seen = new Set(values?.map(({ slot }) => slot));
  const hasNews = values?.some(({ standing, slot }) => standing !== 'live' || !slot?.deployedIn?.includes(cluster));
  for (const slot of slots) {
    const wasHere = slot.deployedIn?.includes(cluster) === true;
    const elsewhere = slot.deployedIn?.filter((each) => each !== cluster) ?? [];
    const absentIn = values
      ? slot.absentIn?.filter((each) => each !== cluster)
      : [...(slot.absentIn ?? []), ...(wasHere ? [cluster] : [])];
    slot.absentIn = absentIn?.length ? absentIn : undefined;
    if (seen.has(slot)) {
      if (!wasHere || slot.isDormant) slot.deployedAt = now;
      slot.deployedIn = [...elsewhere, cluster].sort();
      slot.presumed = slot.isDormant = slot.isOffered = slot.isRequested = undefined;
      if (slot.isReleased) continue;
      slot.displacedAt = undefined;
      // The rotation was complete, so someone has put this value back.
      if (isRetired(slot, session.ledger))
        for (const value of valuesOf(slot, session.ledger)) value.isRetired = undefined;
      continue;
    }
    slot.deployedIn = elsewhere.length > 0 ? elsewhere : undefined;
    if (!values) continue;
    if (wasHere && hasNews) slot.displacedAt ??= now;
    if (mayHaveBeenDeployed(slot)) slot.isDormant = true;
    if (values.length > 0) slot.isReleased = undefined;
  }
  if (JSON.stringify(slots) !== before) session.forgetRenders();
}

export function markDeployed(slot: LedgerSlot, cluster: string | undefined, session: LedgerSession): void {
  slot.deployedIn = [...new Set([...(slot.deployedIn ?? []), cluster ?? ''])].sort();
  slot.deployedAt = session.now;
  slot.presumed = slot.isDormant = slot.isOffered = slot.displacedAt = undefined;
  session.forgetRenders();
}

/** Whether a rotation has given up the text that a field holds now. The first look after the command fixes that text. */
export function isDiscarded(id: string, live: string | undefined, session: LedgerSession): boolean {
  const field = session.ledger.fields[id];
  if (!field) return false;
  const fingerprint = live && session.fingerprint(live);
  if (field.isRotating) field.discarded = fingerprint;
  field.isRotating = undefined;
  if (live !== undefined && field.discarded !== fingerprint) field.discarded = undefined;
  return live !== undefined && field.discarded !== undefined;
}

/** After `purser state move shop store`, a field of `store-db` that has no slots yet gets those of `shop-db`. */
export function inheritFromFormerName(id: string, session: LedgerSession): void {
  const { fields, application, formerNames = [] } = session.ledger;
  const { kind, namespace, name, key } = parseFieldId(id);
  const shortName = (text: string): string => text.replace(/^.*[_/]/, '');
  for (const former of fields[id]?.slots.length ? [] : formerNames) {
    const back = (text: string): string => text.replace(shortName(application), () => shortName(former));
    const ids = [namespace, back(namespace)].flatMap((each) =>
      [key, back(key)].map((one) => `${kind}/${each}/${back(name)}/${one}`),
    );
    const slots = ids.map((each) => fields[each]?.slots).find((each) => each?.length);
    if (!slots) continue;
    // What was only proposed under the former name may have gone live since the last look.
    const presumed = slots.some((slot) => slot.deployedAt ?? slot.presumed) ? {} : { presumed: 'unseen' as const };
    session.field(id).slots = structuredClone(slots).map((slot) => ({ ...presumed, ...slot, deployedIn: undefined }));
    return;
  }
}
