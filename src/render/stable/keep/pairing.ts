// A live list without names that no ledger describes can only be read by position. That is right if the revision being
// rendered is the deployed one, and may be wrong for a preview. So such a reading holds only once Argo CD has had the
// revision that made it.

import type { GeneratedField, KeeperSetup } from '../draws.ts';
import { fieldId } from '../fields.ts';
import type { LedgerSlot } from '../ledger/format.ts';
import type { Output } from '../output.ts';
import { wordsIn } from '../text/places.ts';

/** This revision's fingerprint, if what it reads by position has to be confirmed later. */
export async function unconfirmedRevision({ live, session, context }: KeeperSetup): Promise<string | undefined> {
  const { revision = '' } = context.application;
  const synced = await live.syncedRevisions();
  return synced.length === 0 || synced.includes(revision) ? undefined : session.digest(revision);
}

/** Confirms the readings that can be. Returns the slots that this render, being the deployed one, is to read anew. */
export async function confirmPositions(
  fields: readonly GeneratedField[],
  setup: KeeperSetup,
): Promise<Set<LedgerSlot>> {
  const { session, live } = setup;
  const slots = unconfirmedSlots(fields, setup);
  if (slots.length === 0) return new Set();
  const synced = (await live.syncedRevisions()).map(session.digest);
  for (const slot of slots) if (synced.includes(slot.readBy as string)) slot.readBy = undefined;
  return new Set((await unconfirmedRevision(setup)) ? [] : unconfirmedSlots(fields, setup));
}

export function unconfirmedSlots(fields: readonly GeneratedField[], { session }: KeeperSetup): LedgerSlot[] {
  return fields.flatMap(({ id }) => session.ledger.fields[id]?.slots.filter(({ readBy }) => readBy) ?? []);
}

/** Whether another key of the Secret lists the entries `names`, and is live with others or in another order. */
export function listsOtherEntries(
  { rendered: { owner } }: GeneratedField,
  names: readonly string[],
  liveTexts: ReadonlyMap<string, string>,
  output: Output,
): boolean {
  const orderIn = (text: string): number[] => {
    const words = wordsIn(text);
    return names.map((name) => words.indexOf(name));
  };
  return [...liveTexts].some(([key, live]) => {
    const own = key.startsWith('.') ? undefined : output.field(fieldId({ owner, key }))?.value;
    const isList = own !== undefined && wordsIn(own).length === names.length && !orderIn(own).includes(-1);
    return isList && orderIn(own).some((place, index) => ![-1, place].includes(orderIn(live)[index] as number));
  });
}
