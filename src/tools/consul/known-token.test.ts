import { expect, test } from 'vitest';
import { Refusal } from './client.ts';
import { tryGivenToken } from './known-token.ts';

const CURRENT = { Enabled: true, ReplicationType: 'tokens', ReplicatedIndex: 5, ReplicatedTokenIndex: 6 };

test.each([
  ['denied', { Enabled: false }, 'unavailable'],
  ['denied', { ...CURRENT, ReplicatedIndex: 0 }, 'unavailable'],
  ['denied', { ...CURRENT, ReplicationType: 'legacy' }, 'unavailable'],
  ['absent', { ...CURRENT, ReplicatedTokenIndex: 0 }, 'unavailable'],
  ['absent', { Enabled: false }, 'denied'],
  ['absent', CURRENT, 'denied'],
  ['denied', CURRENT, 'denied'],
  ['denied', { ...CURRENT, ReplicationType: 'policies', ReplicatedTokenIndex: 0 }, 'denied'],
])('in a secondary datacenter, "%s" with the replication status %j is %s', async (verdict, status, code) => {
  const consul = {
    as: () => consul,
    async find(path: string) {
      if (path === 'acl/replication') return status;
      if (verdict === 'denied') throw new Refusal(verdict, 'Permission denied');
      return undefined;
    },
  };
  await expect(tryGivenToken(consul, 'token', true)).rejects.toMatchObject({ code });
  await expect(tryGivenToken(consul, 'token', false)).rejects.toMatchObject({ code: 'denied' });
});
