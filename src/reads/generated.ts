import { createHash } from 'node:crypto';
import type { Ledger } from '../stable/ledger/format.ts';
import { isDue } from '../stable/ledger/results.ts';

/** When the values in a field were made and expire. It holds no value, so `watch` can keep it. */
export type Ages = { createdAt: string; expiresAt?: string }[];

/** The ages of an application's generated values, by where they land. What `purser rotate` has freed is left out. */
export function agesOf({ generated, releases, rotated }: Ledger): Map<string, Ages> {
  const ages = new Map<string, Ages>();
  for (const [name, { createdAt }] of Object.entries(generated)) ages.set(`ref+generated://${name}`, [{ createdAt }]);
  for (const { landings, draws } of Object.values(releases)) {
    for (const [field, { slots }] of Object.entries(landings)) {
      if (rotated.includes(field)) continue;
      const results = slots.flatMap(({ draw }) => draws[draw]?.results ?? []);
      ages.set(field, [
        ...(ages.get(field) ?? []),
        ...results.map(({ createdAt, expiresAt }) => ({ createdAt, expiresAt })),
      ]);
    }
  }
  return ages;
}

/** Changes when a value is replaced, and when a certificate falls due. */
export function markOfAges(ages: Ages): string {
  const facts = ages.map((age) => `${age.createdAt} ${isDue({ ...age, input: '', value: '' })}`).sort();
  return createHash('sha256').update(facts.join()).digest('base64url').slice(0, 22);
}
