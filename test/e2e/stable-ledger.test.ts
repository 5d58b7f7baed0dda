import { X509Certificate } from 'node:crypto';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { secret, stableApps, workload } from '../support/stable.js';
import { lacks, ROOT } from '../support/tools.js';
import { find } from '../support/workspace.js';

const newApp = stableApps(onTestFinished);

const WEBHOOK = {
  'webhook.yaml': `{{ $ca := genCAWithKey "ca" 300 (genPrivateKey "ecdsa") }}
{{ $leaf := genSignedCertWithKey "hook" nil (list (.Values.host | default "hook")) 90 $ca (genPrivateKey "ecdsa") }}
${secret('tls', { 'tls.crt': '$leaf.Cert', 'tls.key': '$leaf.Key' })}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: { name: hook }
webhooks:
  - name: hook.example.com
    clientConfig: { caBundle: {{ b64enc $ca.Cert }} }
`,
  'secret.yaml': secret('db', { password: 'randAlphaNum 20', user: 'randAlphaNum 20' }),
  'pods.yaml': workload('web', 'secret.yaml'),
};

function certificatesOf({ objects, secrets }) {
  const ca = atob(find(objects, 'ValidatingWebhookConfiguration').webhooks[0].clientConfig.caBundle);
  const leaf = secrets.tls['tls.crt'];
  expect(new X509Certificate(leaf).verify(new X509Certificate(ca).publicKey)).toBe(true);
  return { ca, leaf };
}

/** Moves Purser's clock. */
function skipDays(app, days) {
  app.write({ 'clock.cjs': `const now = Date.now; Date.now = () => now() + ${days} * 864e5;` });
  app.env.NODE_OPTIONS = `--require ${join(app.repo, 'clock.cjs')}`;
}

describe.skipIf(lacks('helm'))('the ledger', () => {
  test('has a certificate issued anew, with what it signs, when a third of its life is left', async () => {
    const app = newApp(WEBHOOK);
    const first = await app.render();
    skipDays(app, 59);
    expect((await app.render()).text).toBe(first.text);

    skipDays(app, 61);
    const renewed = certificatesOf(await app.render());
    expect(renewed.ca).toBe(certificatesOf(first).ca);
    expect(renewed.leaf).not.toBe(certificatesOf(first).leaf);

    skipDays(app, 199);
    const justRenewed = certificatesOf(await app.render());
    skipDays(app, 201);
    const last = await app.render();
    expect(certificatesOf(last).ca).not.toBe(justRenewed.ca);
    expect(certificatesOf(last).leaf).not.toBe(justRenewed.leaf);
    expect(last.secrets.db).toEqual(first.secrets.db);
    expect((await app.render()).text).toBe(last.text);
  });

  test('is listed by status without its values, and rotate replaces just what is named', async () => {
    const app = newApp(WEBHOOK);
    const first = await app.render();
    const { stdout } = await app.command('status', 'shop');
    expect(stdout).toMatch(/Secret +db\/password +randAlphaNum +0m +-/);
    expect(stdout).toMatch(new RegExp(`tls/tls.crt .* ${new Date(Date.now() + 90 * 864e5).toISOString().slice(0, 7)}`));
    const json = (await app.command('status', '-o', 'json')).stdout;
    expect(JSON.parse(json).applications[0].generated).toContainEqual(
      expect.objectContaining({ name: 'db', key: 'user' }),
    );
    expect(stdout + json).not.toMatch(new RegExp(`${first.secrets.db.password}|BEGIN`));

    expect((await app.command('rotate', 'shop', 'db/pasword')).stderr).toContain('Did you mean "db/password"?');
    await app.command('rotate', 'shop', 'db/password');
    await app.command('rotate', 'shop', 'tls/tls.crt');
    const second = await app.render();
    expect(second.secrets.db.password).not.toBe(first.secrets.db.password);
    expect(second.secrets.db.user).toBe(first.secrets.db.user);
    expect(second.checksum('web')).not.toBe(first.checksum('web'));
    expect(certificatesOf(second).leaf).not.toBe(certificatesOf(first).leaf);
    expect(certificatesOf(second).ca).toBe(certificatesOf(first).ca);

    await app.command('rotate', 'shop');
    const third = await app.render();
    expect(third.secrets.db.user).not.toBe(first.secrets.db.user);
    expect(certificatesOf(third).ca).not.toBe(certificatesOf(first).ca);
  });

  test('of format 1, as stored in test/samples, still gives the same bytes', async () => {
    const sample = join(ROOT, 'test/samples/chart-ledger-1');
    const app = newApp({});
    cpSync(join(sample, 'chart'), join(app.repo, 'app'), { recursive: true });
    cpSync(join(sample, 'state'), app.state, { recursive: true });
    const expected = readFileSync(join(sample, 'output.yaml'), 'utf8');
    expect((await app.render()).text).toBe(expected);
    expect((await app.render({ needsAnotherPlan: true })).text).toBe(expected);
  });
});
