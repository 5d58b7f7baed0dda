// How the commands understand the name of an Application outside Argo CD's namespace.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { secretOf, settingsIn } from '../support/projects.js';
import { lacks } from '../support/tools.js';
import { startRotationRig } from '../support/watch.js';
import { secretValues } from '../support/workspace.js';

const GENERATED = { key: 'ref+generated://key' };

describe.skipIf(lacks('vault', 'kube-apiserver', 'etcd', 'kubectl'))('NAMESPACE/NAME', () => {
  let rig: Awaited<ReturnType<typeof startRotationRig>>;

  const keyOf = ({ objects }: { objects: object[] }): string => secretValues(objects[0]).key;
  const succeeds = async (...args: string[]): Promise<string> => {
    const result = await rig.purser(...args);
    expect(result, result.stderr).toMatchObject({ status: 0 });
    return result.stdout;
  };
  const refusal = (...args: string[]) => rig.workspace.failure(args, { env: rig.renderEnv });
  const inBlue = (name: string) => rig.application(name, GENERATED, { namespace: 'blue' });
  const ledgerOf = async (name: string) => (await rig.records('ledger', name))[0]?.data;

  beforeAll(async () => {
    rig = await startRotationRig();
    const create = (...args: string[]) => rig.kube.kubectl(['-n', 'blue', 'create', ...args]);
    create('role', 'destinations', '--verb=get', '--resource=applications.argoproj.io');
    create('rolebinding', 'destinations', '--role=destinations', '--serviceaccount=argocd:argocd-repo-server');
  });
  afterAll(() => rig?.stop());

  it('is understood by status, rotate, restore, render and state', async () => {
    const app = await inBlue('shop');
    const { applications } = JSON.parse(await succeeds('status', 'blue/shop', '-o', 'json'));
    expect(applications).toMatchObject([{ application: 'blue_shop' }]);
    await rig.kube.putSecret('red', 'shop', { key: keyOf(app.first) });
    await app.render();

    await succeeds('rotate', 'blue/shop');
    const rotated = keyOf(await app.render());
    expect(rotated).not.toBe(keyOf(app.first));
    await rig.kube.putSecret('red', 'shop', { key: rotated });
    await app.render();
    await succeeds('restore', 'blue/shop');
    expect(keyOf(await app.render())).toBe(keyOf(app.first));

    const render = ['render', 'r1/shop', '--app', 'blue/shop', '--project', 'red', '-n', 'red'];
    expect(keyOf({ objects: await rig.workspace.objects(render, { env: rig.renderEnv }) })).toBe(keyOf(app.first));
    expect(await succeeds('state', 'move', 'blue/shop', 'green/store')).toBe(
      'moved red/blue_shop to red/green_store\n',
    );
    expect(await succeeds('state', 'delete', 'green/store')).toBe('deleted red/green_store\n');
  });

  it("gives the bare name in Argo CD's namespace, which means that Application also if it has a namesake", async () => {
    await Promise.all([rig.application('twin', GENERATED), inBlue('twin')]);
    const other = await ledgerOf('blue_twin');
    for (const name of ['argocd/twin', 'twin']) expect(await succeeds('status', name)).toMatch(/^red +twin /m);
    const before = await ledgerOf('twin');
    await succeeds('rotate', 'twin');

    expect(await ledgerOf('twin')).not.toEqual(before);
    expect(await ledgerOf('blue_twin')).toEqual(other);
  });

  it.each([
    ['alone', false],
    ['stray', true],
  ])('is asked for where the bare name %s has no Application; with a ledger under it: %s', async (name, hasStray) => {
    if (hasStray) await (await rig.application(name, GENERATED)).remove();
    await inBlue(name);
    const before = [await ledgerOf(name), await ledgerOf(`blue_${name}`)];
    const commands = [
      ['rotate', name],
      ['rotate', name, `${name}/key`, '--discard-live', '-n', 'red', '--project', 'red'],
      ['restore', name],
      ['status', name],
      ['state', 'delete', name, '--project', 'red'],
      ['render', `r1/${name}`, '--app', name, '--project', 'red'],
    ];
    for (const command of commands) expect(await refusal(...command)).toContain(`Write blue/${name}.`);
    expect([await ledgerOf(name), await ledgerOf(`blue_${name}`)]).toEqual(before);

    if (hasStray) expect(await succeeds('state', 'delete', `./${name}`)).toBe(`deleted red/${name}\n`);
  });

  it('leaves a ledger that is named after a folder its name, and does not choose between two', async () => {
    rig.workspace.write({ 'apps/web/secret.json': secretOf(GENERATED), 'elsewhere/secret.json': secretOf(GENERATED) });
    const env = settingsIn(rig.workspace, { tenancy: { mode: 'single' } });
    const render = async (...args: string[]) =>
      keyOf({ objects: await rig.workspace.objects(['render', ...args], { env }) });
    const own = await render('apps/web');
    expect(await render('elsewhere', '--app', 'apps/web')).toBe(own);

    expect(await render('elsewhere', '--app', 'apps_web')).not.toBe(own);
    expect(await rig.workspace.failure(['rotate', 'apps/web'], { env })).toContain('names two ledgers');
    expect(await render('elsewhere', '--app', './apps/web')).toBe(own);
  });

  it('needs no state for a render without generated values', async () => {
    rig.workspace.write({ 'plain/secret.json': secretOf({ key: 'text' }) });
    const env = settingsIn(rig.workspace, { tenancy: { mode: 'single' }, state: { namespace: 'purser-state' } });
    expect(await rig.workspace.objects(['render', 'plain', '--app', 'blue/plain'], { env })).toHaveLength(1);
  });
});
