import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startArgoCd } from '../support/argocd.js';
import { repositoryFile } from '../support/projects.js';
import { eventually } from '../support/servers.js';

const EXAMPLE = repositoryFile('examples/rotation/shop.yaml');
const PROJECT = '/apis/argoproj.io/v1alpha1/namespaces/argocd/appprojects/red';
const WAYS = { plugin: { plugin: { name: 'purser' } }, gateway: {} };
const WAIT_MS = 300_000;

describe('rotation under a real Argo CD', () => {
  let argo: Awaited<ReturnType<typeof startArgoCd>>;

  const stampOf = async (name: string): Promise<string> => {
    const { spec } = await argo.kubernetes.api('GET', `/apis/apps/v1/namespaces/red/deployments/${name}`);
    return spec.template.metadata.annotations['purser/fingerprint'];
  };
  const passwordOf = async (name: string) => (await argo.secret('red', name))?.password;
  const rotate = (name: string, password = 'new') => argo.vault.put(`red/${name}`, { password });
  const arrival = (name: string, password: string) =>
    eventually(async () => (await passwordOf(name)) === password, `the password of ${name}`, WAIT_MS);

  /** Deploys the example under another name, and returns the stamp on its pod template. */
  async function deploy(name: string, way: keyof typeof WAYS, automated?: object): Promise<string> {
    await rotate(name, 'old');
    const { repoURL } = argo.commit(name, { 'app/all.yaml': EXAMPLE.replaceAll('shop', name) });
    const source = { repoURL, path: 'app', ...WAYS[way] };
    await argo.createApplication(name, { project: 'red', source, syncPolicy: { automated } });
    if (!automated) await argo.sync(name);
    await argo.waitFor(name, ({ status }) => status?.operationState?.phase === 'Succeeded', 'the first sync');
    await argo.waitForSynced(name);
    return stampOf(name);
  }

  beforeAll(async () => {
    argo = await startArgoCd({ gateway: true, settings: { gateway: { cacheSeconds: 600 } } });
    await argo.addProject('red');
    await argo.startWatch();
  });
  afterAll(() => argo?.stop());

  describe.concurrent.each(['plugin', 'gateway'] as const)('through the %s', (way) => {
    it.each([true, false])('changes the live Secret and the pod template, with selfHeal %s', async (selfHeal) => {
      const name = `${way}-${selfHeal}`;
      const stamps = [await deploy(name, way, { selfHeal })];
      for (const password of ['second', 'third']) {
        await rotate(name, password);
        await arrival(name, password);
        stamps.push(
          await eventually(async () => !stamps.includes(await stampOf(name)) && stampOf(name), 'a new stamp'),
        );
      }

      expect(new Set(stamps).size).toBe(3);
      const { status } = await argo.waitForSynced(name);
      expect(status.operationState.operation.initiatedBy).toEqual({ automated: true });
    });

    it('shows a manual application as OutOfSync, and leaves an unrelated one alone', async () => {
      const [manual, unrelated] = [`${way}-manual`, `${way}-unrelated`];
      await Promise.all([deploy(manual, way), deploy(unrelated, way, {})]);
      const before = (await argo.application(unrelated)).status.operationState;
      await rotate(manual);
      await argo.waitFor(manual, ({ status }) => status.sync.status === 'OutOfSync', 'OutOfSync');
      await argo.refresh(manual);

      expect(await passwordOf(manual)).toBe('old');
      expect((await argo.application(unrelated)).status.operationState).toEqual(before);
      expect(argo.logs().watch).toContain(manual);
      expect(argo.logs().watch).not.toContain(unrelated);
    });
  });

  it('syncs nothing in a deny window, and everything once it ends', async () => {
    const cases = (['plugin', 'gateway'] as const).flatMap((way) =>
      [true, false].map((selfHeal) => ({ name: `window-${way}-${selfHeal}`, way, selfHeal })),
    );
    const each = <T>(action: (one: (typeof cases)[number]) => Promise<T>) => Promise.all(cases.map(action));
    const stamps = await each(({ name, way, selfHeal }) => deploy(name, way, { selfHeal }));
    const window = {
      kind: 'deny',
      schedule: '* * * * *',
      duration: '1h',
      applications: ['window-*'],
      manualSync: true,
    };
    await argo.kubernetes.api('PATCH', PROJECT, { spec: { syncWindows: [window] } });
    await each(({ name }) => argo.refresh(name));

    await each(async ({ name }) => {
      await rotate(name);
      await argo.waitFor(
        name,
        ({ status }) => status.sync.status === 'OutOfSync' && !status.operationState,
        'the armed sync',
      );
      expect((await argo.refresh(name)).operation).toBeUndefined();
    });
    expect(await each(({ name }) => passwordOf(name))).toEqual(['old', 'old', 'old', 'old']);
    expect(await each(({ name }) => stampOf(name))).toEqual(stamps);

    await argo.kubernetes.api('PATCH', PROJECT, { spec: { syncWindows: null } });
    await each(({ name }) => arrival(name, 'new'));
    await each(({ name }) => argo.waitForSynced(name));
    expect((await each(({ name }) => stampOf(name))).filter((stamp) => stamps.includes(stamp))).toEqual([]);
    expect(argo.logs().watch).not.toContain('"level":"error"');
  });
});
