import { expect, test } from 'vitest';
import { ConsulError } from './client.ts';
import { fingerprintOf, tryGivenToken } from './observe.ts';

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
])('in a secondary datacenter, "%s" with the replication status %j is %s', async (kind, status, code) => {
  const consul = {
    as: () => consul,
    async find(path: string) {
      if (path === 'acl/replication') return status;
      if (kind === 'denied') throw new ConsulError(kind, 'Permission denied');
      return undefined;
    },
  };
  await expect(tryGivenToken(consul, 'token', true)).rejects.toMatchObject({ code });
  await expect(tryGivenToken(consul, 'token', false)).rejects.toMatchObject({ code: 'denied' });
});

test.each([
  [{}, 4],
  [{ ACLEnableTokenPersistence: true }, 2],
  [{ ACLTokens: { EnablePersistence: true } }, 2],
])('with %j, a new id, an election and a join make %d fingerprints', (DebugConfig, count) => {
  const fingerprints = ['a11', 'b11', 'a21', 'a12'].map(([NodeID, term, member_time]) =>
    fingerprintOf({ DebugConfig, Config: { NodeID }, Stats: { raft: { term }, serf_lan: { member_time } } }),
  );
  expect(new Set(fingerprints).size).toBe(count);
});
