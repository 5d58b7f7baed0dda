import { expect, test } from 'vitest';
import { withoutLogin } from '../../lib/mask.ts';

test.each([
  ['https://ci:hunter2@git.example/a.git', 'https://git.example/a.git'],
  ['https://ci:a/hunter2@git.example/a.git', 'https://git.example/a.git'],
  ['https://ci:a@hunter2@git.example/a.git', 'https://git.example/a.git'],
  ['https://ci:12/hunter2@git.example/a.git', 'https://git.example/a.git'],
  ['https://hunter2@git.example/a.git', 'https://git.example/a.git'],
  ['https://git.example/a.git?private_token=hunter2', 'https://git.example/a.git'],
  ['oci://registry.example:5000/a@sha256:0a', 'oci://registry.example:5000/a@sha256:0a'],
  ['git@git.example:a.git', 'git@git.example:a.git'],
])('%s is shown as %s', (url, shown) => {
  expect(withoutLogin(url)).toBe(shown);
});
