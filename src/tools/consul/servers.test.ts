import { expect, test } from 'vitest';
import { incarnationOf } from './servers.ts';

test.each([
  [{}, 4],
  [{ ACLEnableTokenPersistence: true }, 2],
  [{ ACLTokens: { EnablePersistence: true } }, 2],
])('with %j, a new id, an election and a join make %d incarnations', (DebugConfig, count) => {
  const incarnations = ['a11', 'b11', 'a21', 'a12'].map(([NodeID, term, member_time]) =>
    incarnationOf({ DebugConfig, Config: { NodeID }, Stats: { raft: { term }, serf_lan: { member_time } } }),
  );
  expect(new Set(incarnations).size).toBe(count);
});
