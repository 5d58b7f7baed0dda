import { mkdtempSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { manifest } from '../../support/charts.js';
import { startPod } from '../../support/checkout-server.js';
import { configMapOf } from '../../support/projects.js';
import { eventually } from '../../support/servers.js';
import { lacks } from '../../support/tools.js';
import { startVault } from '../../support/vault.js';
import { Workspace } from '../../support/workspace.js';

const REFERENCE = 'ref+vault://kv/shop#/password';
const PASSWORD = 'hunter2-in-a-config-map';
const IN_FORCE = 'the new settings are in force';
const FAULTY = 'the settings are faulty, so the last good ones stay in force';
const SOURCES = [{ path: 'plain' }, { path: 'chart' }, { path: 'chart', plugin: { name: 'purser' } }];

describe.skipIf(lacks('vault', 'helm'))("the gateway's settings", () => {
  const workspace = new Workspace().write({ 'plain/a.json': configMapOf({ a: REFERENCE }) }).chart('chart', {
    'a.yaml': manifest('ConfigMap', 'a', 'data', 'a: {{ .Values.a }}'),
    'values.yaml': { a: REFERENCE },
  });
  const path = join(workspace.base, 'settings.yaml');
  let vault: Awaited<ReturnType<typeof startVault>>;
  let pod: Awaited<ReturnType<typeof startPod>>;

  const settings = ({ tenancy = {}, token = vault.token, gateway = {} } = {}) =>
    JSON.stringify({
      tenancy: { mode: 'single', ...tenancy },
      stores: { vault: { type: 'vault', address: vault.address, auth: { method: 'token', token } } },
      gateway: { cacheSeconds: 600, ...gateway },
    });
  /** As the kubelet updates a ConfigMap's volume: the file is a link through `..data`, which is swapped. */
  const mount = (text: string | undefined) => {
    const version = mkdtempSync(join(workspace.base, '..version-'));
    if (text !== undefined) writeFileSync(join(version, 'settings.yaml'), text);
    symlinkSync(version, join(workspace.base, '..next'));
    renameSync(join(workspace.base, '..next'), join(workspace.base, '..data'));
  };
  /** Makes a change, and returns the line that the gateway logs for it. */
  const logged = (message: string, change: () => void) => {
    const lines = () => pod.gateway.entries().filter(({ msg }) => msg === message);
    const before = lines().length;
    change();
    return eventually(() => lines()[before], message);
  };
  let versions = 0;
  const apply = (text: string) => logged(IN_FORCE, () => mount(`${text}\n# version ${versions++}\n`));
  const values = () => Promise.all(SOURCES.map(async (source) => (await pod.objects(source))[0].data.a));
  const isValid = () => pod.gateway.metric('purser_gateway_settings_valid');

  beforeAll(async () => {
    vault = await startVault();
    await vault.put('shop', { password: PASSWORD });
    mount(settings());
    symlinkSync('..data/settings.yaml', path);
    pod = await startPod(workspace, { PURSER_CONFIG: path });
  });
  beforeEach(async () => {
    await apply(settings());
    expect([await values(), await isValid()]).toEqual([SOURCES.map(() => PASSWORD), 1]);
  });
  afterAll(async () => {
    await Promise.all([pod, vault].map((server) => server?.stop()));
    workspace.remove();
  });

  it.each([
    ['a tighter policy', { tenancy: { secretsIn: 'secrets' } }, 'error[policy]'],
    ['an identity with fewer rights', { token: 'revoked' }, 'error[denied]'],
  ])('put %s in force for all that was cached', async (_name, change, message) => {
    await apply(settings(change));

    for (const source of SOURCES) expect(await pod.failure(source)).toContain(message);
  });

  it('are followed when the file is written in place', async () => {
    await logged(IN_FORCE, () => writeFileSync(path, settings({ tenancy: { secretsIn: 'secrets' } })));

    expect(await pod.failure(SOURCES[1])).toContain('error[policy]');
  });

  it('can rename the plugin', async () => {
    await apply(settings({ gateway: { plugin: 'renamed' } }));

    expect(await pod.objects({ path: 'chart', plugin: { name: 'renamed' } })).toMatchObject([
      { data: { a: PASSWORD } },
    ]);
  });

  it.each([
    ['is no YAML', `token: "${PASSWORD}`, /settings\.yaml/],
    ['has a mistyped key', '{ tenancy: { mode: single, secretIn: secrets } }', /secretsIn/],
    ['is empty', '', /is empty/],
    ['names no mode of tenancy', '{}', /tenancy\.mode/],
    ['is missing', undefined, /settings\.yaml/],
  ])('stay in force, loudly, while the file %s', async (_name, text, message) => {
    const line = await logged(FAULTY, () => mount(text));

    expect(line).toMatchObject({ level: 'error', error: expect.stringMatching(message) });
    expect(line.error).not.toContain(PASSWORD);
    expect([await values(), await isValid()]).toEqual([SOURCES.map(() => PASSWORD), 0]);
    expect((await pod.gateway.get('/readyz')).status).toBe(200);
  });
});
