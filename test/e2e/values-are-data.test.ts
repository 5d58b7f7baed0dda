// A stored value that looks like a reference, in output that a gateway may search again.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { MOUNT, writeRef } from '../support/kapitan.js';
import { argoCdEnv, secretOf, settingsIn } from '../support/projects.js';
import { lacks } from '../support/tools.js';
import { startVault } from '../support/vault.js';
import { secretValues, Workspace } from '../support/workspace.js';

const LOOKALIKE = 'ref+vault://kv/shop#/plain';
const STORED = { plain: 'hunter2', like: LOOKALIKE, avp: '<path:kv/data/shop#plain>', tag: 'a<plain>b' };
const refer = (key: string): string => `ref+vault://kv/shop#/${key}`;

describe.skipIf(lacks('vault', 'helm'))('a stored value that looks like a reference', () => {
  let vault: Awaited<ReturnType<typeof startVault>>;
  let workspace: Workspace;
  let underArgoCd: Record<string, string>;

  const keysOf = (object: { metadata: { annotations?: Record<string, string> } }) =>
    object.metadata.annotations?.['purser/ignore-keys'];
  const pipe = async (command: string, object: object, env = underArgoCd) =>
    (await workspace.objects([command, '-'], { input: JSON.stringify(object), env }))[0];

  beforeAll(async () => {
    vault = await startVault();
    workspace = new Workspace({ env: { ...vault.env, AVP_TYPE: 'vault', AVP_AUTH_TYPE: 'token' } });
    workspace.write({ '../token': vault.token });
    await vault.put('shop', STORED);
    const auth = { method: 'token', tokenFile: `${workspace.base}/token` };
    const settings = {
      tenancy: { mode: 'single' },
      stores: { vault: { type: 'vault', address: vault.address, auth } },
    };
    underArgoCd = { ...argoCdEnv('red'), ...settingsIn(workspace, settings) };
  });
  afterAll(async () => {
    workspace?.remove();
    await vault?.stop();
  });

  it.each(['generate', 'render'])('is marked by %s under Argo CD, and no other value is', async (command) => {
    const secret = secretOf({ a: refer('like'), b: refer('avp'), c: refer('plain'), d: refer('tag') });
    const printed = await pipe(command, secret);
    const values = { a: LOOKALIKE, b: STORED.avp, c: STORED.plain, d: STORED.tag };

    expect([keysOf(printed), secretValues(printed)]).toEqual(['a,b', values]);
    expect(secretValues(await pipe('render', printed))).toEqual(values);
    expect(keysOf(await pipe(command, secret, {}))).toBeUndefined();
    expect(keysOf(await pipe(command, secretOf({ c: refer('plain') })))).toBeUndefined();
  });

  it("is marked under AVP's path annotation, in a list, and under a key with a comma, beside what was listed", async () => {
    const annotations = { 'avp.kubernetes.io/path': 'kv/data/shop', 'purser/ignore-keys': 'readme' };
    const spec = { readme: '<b>', args: ['<tag>'], map: { 'a,b': '<like>' } };
    const printed = await pipe('generate', {
      apiVersion: 'v1',
      kind: 'Sample',
      metadata: { name: 'a', annotations },
      spec,
    });

    expect(keysOf(printed)).toBe('readme,args,map');
    expect((await pipe('render', printed)).spec).toEqual({ ...spec, args: [STORED.tag], map: { 'a,b': LOOKALIKE } });
  });

  it('is marked by plugin generate where it has gone through a chart', async () => {
    workspace.chart('chart', {
      'values.yaml': `password: ${refer('like')}`,
      'secret.yaml': 'apiVersion: v1\nkind: Secret\nmetadata: { name: a }\ndata: { pw: {{ b64enc .Values.password }} }',
    });
    const env = { ...underArgoCd, ARGOCD_APP_SOURCE_PATH: 'chart' };
    const [printed] = await workspace.objects(['plugin', 'generate'], { cwd: 'chart', env });
    expect([keysOf(printed), secretValues(printed)]).toEqual(['pw', { pw: LOOKALIKE }]);
  });

  it('is marked by refs, which leaves a written reference to the gateway, and stops if one key holds both', async () => {
    await vault.mountKv2(MOUNT);
    await vault.api('POST', `${MOUNT}/data/t/app`, { data: { like: LOOKALIKE } });
    const tag = writeRef(workspace, 't/app/like', { VAULT_ADDR: vault.address });
    const args = ['refs', '--reveal', '--file', '-'];
    const given = (data: object) => ({ input: JSON.stringify(secretOf(data)), env: underArgoCd });
    const [printed] = await workspace.objects(args, given({ stored: tag, written: LOOKALIKE }));

    expect(secretValues(await pipe('render', printed))).toEqual({ stored: LOOKALIKE, written: STORED.plain });
    expect(await workspace.failure(args, given({ both: `${tag} ${refer('tag')}` }))).toContain('has the same key');
  });

  it('is refused by exec, unless the operator allows it', async () => {
    const env = { ...underArgoCd, ARGOCD_ENV_A: refer('like') };
    const print = ['--', 'printenv', 'ARGOCD_ENV_A'];
    const message = await workspace.failure(['exec', ...print], { env });

    expect(message).toMatch(/looks like a reference.*at: ARGOCD_ENV_A/s);
    expect(message).not.toContain(LOOKALIKE);
    expect((await workspace.purser(['exec', '--allow-references', ...print], { env })).stdout).toBe(`${LOOKALIKE}\n`);
  });
});
