import { describe, expect, test } from 'vitest';
import * as z from 'zod/mini';
import { ProjectSession } from '../access/projects/session.ts';
import { refuseSharedCredentials, STORE_TYPES } from './registry.ts';
import { storeType } from './store.ts';

const newType = (credentials: string[]) =>
  storeType({
    name: 'new',
    manual: { page: '', testedAgainst: '' },
    settings: z.strictObject({ token: z.optional(z.string()) }),
    credentials,
    parameters: [],
    hasVersions: false,
    open: () => ({ read: async () => ({ content: 'x', isSecret: true }) }),
  });

function guard(credentials: string[], store: object, override?: object): void {
  const settings = {
    tenancy: { mode: 'projects' },
    stores: { s: { type: 'new', ...store } },
    projects: { red: override ? { stores: { s: override } } : {}, blue: { stores: { s: { token: 'b' } } } },
  };
  const session = new ProjectSession(settings, 'red', {}, AbortSignal.abort());
  refuseSharedCredentials(session, 's', session.settings.stores.s, newType(credentials));
}

describe('in projects mode, a new type of store', () => {
  test.for([
    ['holds {project}', { token: 'of-{project}' }, undefined],
    ['is set for the project', {}, { token: 'r' }],
    ['replaces a shared one', { token: 'shared' }, { token: 'r' }],
  ])('is served if its credential %s', ([, store, override]) => {
    expect(() => guard(['token'], store, override)).not.toThrow();
  });

  test.for([
    ['its credential is shared', ['token'], { token: 'shared' }, /stores.s.token is the same for every project/],
    ['only another project has a credential', ['token'], {}, /no credential of the project's own/],
    ['it declares no credential', [], { token: 'shared' }, /no credential of the project's own/],
    ['it misspells its credential', ['tokn'], { token: 'shared' }, /no credential of the project's own/],
  ])('is refused if %s', ([, credentials, store, message]) => {
    expect(() => guard(credentials, store)).toThrow(message);
  });
});

function keysOf(schema, path = ''): string[] {
  const own = Object.entries(schema.properties ?? {}).flatMap(([key, child]) => [
    path + key,
    ...keysOf(child, `${path}${key}.`),
  ]);
  return [...own, ...(schema.oneOf ?? []).flatMap((variant) => keysOf(variant, path))];
}

test.for(STORE_TYPES)('the credentials of $name are among its settings', ({ credentials, settings }) => {
  expect(keysOf(z.toJSONSchema(settings))).toEqual(expect.arrayContaining([...credentials]));
});
