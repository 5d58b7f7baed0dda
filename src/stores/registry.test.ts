import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import * as z from 'zod/mini';
import { ProjectSession } from '../access/projects/session.ts';
import { type StoreSettings, storeSchema } from '../access/settings/schema.ts';
import { Repository } from '../lib/files/repository.ts';
import { PROVIDERS } from '../render/external-secrets/remote.ts';
import { BACKENDS } from '../tools/avp/settings.ts';
import { openStore } from './registry.ts';

/** Opening a store contacts nothing. */
const NOWHERE = 'http://127.0.0.1';
const code = (names: readonly string[]): string => names.map((name) => `\`${name}\``).join(', ');
const flag = (isTrue: boolean): string => (isTrue ? 'yes' : 'no');

async function rowOf(type: StoreSettings['type']): Promise<string[]> {
  const session = new ProjectSession({}, undefined, {}, AbortSignal.abort());
  const settings = { type, address: NOWHERE, endpoint: NOWHERE, stsEndpoint: NOWHERE };
  const store = await openStore(settings, { context: { session }, repository: new Repository('.', '.') });
  const backends = [...BACKENDS].filter(([, backend]) => backend.type === type).map(([name]) => name);
  return [code([type]), flag(store.hasVersions), code(store.parameters), code(backends), flag(type in PROVIDERS)];
}

test('the support table in docs/stores.md says what each type of store can do', async () => {
  const { oneOf, anyOf = oneOf } = z.toJSONSchema(storeSchema);
  const types = (anyOf ?? []).flatMap(({ properties }) => {
    const type = properties?.type as z.core.JSONSchema.JSONSchema;
    return (type.enum ?? [type.const]) as StoreSettings['type'][];
  });
  const [, section = ''] =
    /## What each store supports\n(.*?)\n## /s.exec(readFileSync('docs/stores.md', 'utf8')) ?? [];
  const rows = section.match(/^\| `.*/gm)?.map((row) =>
    row
      .split('|')
      .slice(1, 6)
      .map((cell) => cell.trim()),
  );
  expect(rows).toEqual(await Promise.all(types.map(rowOf)));
});
