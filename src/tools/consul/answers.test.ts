import { expect, test } from 'vitest';
import { judge, quote } from './answers.ts';

test.each([
  [500, 'The ACL system is currently in legacy mode.', 'passing'],
  [500, 'No cluster leader', 'passing'],
  [500, 'rpc error making call: EOF', 'passing'],
  [500, 'rpc error getting client: failed to get conn: dial tcp: connect: cannot assign requested address', 'passing'],
  [500, 'Invalid Policy: A Policy with Name "app" already exists', 'passing'],
  [500, 'Invalid Token: AccessorID is already in use', 'passing'],
  [429, 'rate limit exceeded', 'passing'],
  [502, '<h1>Invalid gateway</h1>', 'passing'],
  [500, 'rpc error making call: Invalid Token: SecretID is not a valid UUID', 'refused'],
  [500, 'invalid Binding Rule: Selector is invalid: Selector "leader.timeout" not found', 'refused'],
  [500, 'Local tokens are disabled', 'refused'],
  [400, 'Bad request: unknown field', 'refused'],
  [403, 'ACL not found', 'absent'],
  [
    403,
    'ACL system must be bootstrapped before making any requests that require authorization: ACL not found',
    'absent',
  ],
  [404, 'Requested policy does not exist', 'absent'],
  [403, 'Permission denied: ACL bootstrap no longer allowed (reset index: 8)', 'bootstrapped'],
  [403, "Permission denied: token with AccessorID 'x' lacks permission 'acl:write'", 'denied'],
  [401, 'ACL support disabled', 'acls-disabled'],
])('%d %s is %s', (status, body, verdict) => {
  expect(judge(status, body)).toBe(verdict);
});

test('a quoted answer holds no token', () => {
  const body = 'bad\nhunter2, 0B1F6C1E-1111-2222-3333-444455556666 and eyJhbGci.eyJz-_.c2ln';
  expect(quote(body, 'hunter2')).toBe('bad ..., ... and ...');
});
