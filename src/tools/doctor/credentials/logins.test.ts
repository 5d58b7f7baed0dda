import { expect, it } from 'vitest';
import { cured, diagnosis, found, indent, withSource } from '../../../../test/support/doctor.js';
import { reportAsJson } from '../report.ts';

const VALUES = `configs:
  secret: { githubSecret: hunter2Hunter2, createSecret: true }
  repositories:
    apps: { url: "https://git.example/apps.git", username: ci, password: hunter2 }
repoServer:
  env:
  - { name: AVP_SECRET_ID, value: 5f1hunter2-1234 }
  - { name: VAULT_TOKEN, valueFrom: { secretKeyRef: { name: vault, key: token } } }
`;

it.each(['VAULT_TOKEN', 'AVP_PASSWORD', 'AWS_SECRET_ACCESS_KEY'])('%s is moved, not referred to', async (name) => {
  const text = withSource(`plugin:\n  name: avp\n  env:\n  - { name: ${name}, value: hunter2 }`);
  expect((await diagnosis(text)).findings).toMatchObject([{ fix: { text: expect.stringContaining('sidecar') } }]);
  expect(await cured(text)).not.toContain(name);
});

it("Argo CD's own logins are found once, and not shown", async () => {
  expect(await found(VALUES)).toEqual([2, 4, 7].map((line) => `${line} clear-credential`));
  expect(reportAsJson(await diagnosis(VALUES))).not.toContain('hunter2');
  expect(await found(withSource(`helm:\n  values: |\n${indent(VALUES, 4)}`))).toHaveLength(3);
});
