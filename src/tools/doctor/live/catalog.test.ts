import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { LIVE_CATALOG } from './catalog.ts';

it('docs/doctor-live.md lists every id that needs a cluster, and no other', () => {
  const rows = readFileSync('docs/doctor-live.md', 'utf8').matchAll(/^\| `([\w-]+)` +\|/gm);
  expect([...rows].map(([, id]) => id)).toEqual(Object.keys(LIVE_CATALOG));
});
