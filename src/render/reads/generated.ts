import { createHash } from 'node:crypto';
import { groupBy } from '../../lib/memo.ts';
import type { Ledger } from '../stable/ledger/format.ts';
import { currentSlots, isCallField, isDue, valuesOf } from '../stable/ledger/slots.ts';

/** When the values in a field were made and expire. It holds no value, so `watch` can keep it. */
export type Ages = { createdAt: string; expiresAt?: string }[];

/** The ages of an application's generated values, by where they land. What `purser rotate` has given up is left out. */
export function agesOf(ledger: Ledger): Map<string, Ages> {
  const values = Object.entries(ledger.fields).flatMap(([field, { slots }]) =>
    (isCallField(field) ? [] : currentSlots(slots, ledger))
      .flatMap((slot) => valuesOf(slot, ledger))
      .map((value) => ({ name: value.madeBy.startsWith('ref+') ? value.madeBy : field, value })),
  );
  const ages = [...groupBy(values, ({ name }) => name)].map(([name, all]): [string, Ages] => [
    name,
    [...new Set(all.map(({ value }) => value))].map(({ createdAt, expiresAt }) => ({ createdAt, expiresAt })),
  ]);
  return new Map(ages);
}

/** Changes when a value is replaced, and when a certificate falls due. */
export function markOfAges(ages: Ages): string {
  const facts = ages.map((age) => `${age.createdAt} ${isDue(age)}`).sort();
  return createHash('sha256').update(facts.join()).digest('base64url').slice(0, 22);
}
