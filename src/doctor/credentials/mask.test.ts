import { expect, test } from 'vitest';
import { withoutCredentials } from './detect.ts';

test.each([
  ['helm template . --set replicas=2', 'helm template . --set replicas=2'],
  ['--set password=hunter2,token=hunter3 .', '--set password=...,token=... .'],
  ['password="hunter2 hvs.0123456789abcdefgh hunter3" next', 'password="..." next'],
])('%s is shown as %s', (text, shown) => {
  expect(withoutCredentials(text)).toBe(shown);
});
