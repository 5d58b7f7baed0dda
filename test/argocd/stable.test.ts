// Unmodified public charts under a real Argo CD. PURSER_CHARTS names a folder with `jupyterhub` and `bitnami-keycloak`.
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startArgoCd } from '../support/argocd.js';

function filesOf(name) {
  const folder = join(process.env.PURSER_CHARTS ?? '', name);
  if (!existsSync(folder)) throw new Error(`Set PURSER_CHARTS to a folder that holds the chart ${name}.`);
  const paths = readdirSync(folder, { recursive: true }).filter((path) => statSync(join(folder, path)).isFile());
  return Object.fromEntries(paths.map((path) => [`chart/${path}`, readFileSync(join(folder, path))]));
}

const VALUE_FILES = ['../values.yaml'];
const SOURCES = [
  {
    way: 'plugin',
    gateway: false,
    renderer: { plugin: { name: 'purser', parameters: [{ name: 'valueFiles', array: VALUE_FILES }] } },
  },
  {
    way: 'gateway',
    gateway: true,
    renderer: { helm: { valueFiles: VALUE_FILES, parameters: [{ name: 'purser.stable', value: 'true' }] } },
  },
];

describe.each(SOURCES)('stable rendering under a real Argo CD, through the $way', ({ gateway, renderer }) => {
  let argo: Awaited<ReturnType<typeof startArgoCd>>;
  beforeAll(async () => {
    argo = await startArgoCd({ gateway });
    await argo.addProject('red');
  });
  afterAll(() => argo?.stop());

  async function install(name, files) {
    const source = { repoURL: argo.commit(name, files).repoURL, path: 'chart', ...renderer };
    await argo.createApplication(name, { project: 'red', source });
    await argo.sync(name);
  }

  /** Runs `change`, syncs, and returns the workloads whose pods Kubernetes would restart. */
  async function restartedBy(name, change) {
    const templates = async () => {
      const lists = await Promise.all(
        ['deployments', 'statefulsets'].map((plural) =>
          argo.kubernetes.api('GET', `/apis/apps/v1/namespaces/red/${plural}`),
        ),
      );
      return new Map(
        lists.flatMap(({ items }) => items).map(({ metadata, spec }) => [metadata.name, JSON.stringify(spec.template)]),
      );
    };
    const before = await templates();
    await change();
    await argo.hardRefresh(name);
    await argo.sync(name);
    return [...(await templates())]
      .filter(([workload, template]) => before.get(workload) !== template)
      .map(([workload]) => workload);
  }

  it('holds JupyterHub still, and restarts only what a change concerns', async () => {
    // The image puller is a hook that waits for pods, and none runs here.
    const values = { prePuller: { hook: { enabled: false } } };
    const commit = (more) => argo.commit('hub', { 'values.yaml': { ...values, ...more } });
    await install('hub', { ...filesOf('jupyterhub'), 'values.yaml': values });
    const secret = await argo.secret('red', 'hub');
    expect(secret['hub.config.ConfigurableHTTPProxy.auth_token']).toMatch(/^\w{64}$/);

    const refreshes = async () => {
      for (let count = 0; count < 11; count++) {
        if (count === 10) argo.redis.flush();
        const { status } = await argo.hardRefresh('hub');
        expect([status.sync.status, status.conditions]).toEqual(['Synced', undefined]);
      }
    };
    expect(await restartedBy('hub', refreshes)).toEqual([]);
    expect(await argo.secret('red', 'hub')).toEqual(secret);

    const singleuser = { defaultUrl: '/lab' };
    expect(await restartedBy('hub', () => commit({ singleuser }))).toEqual(['hub']);

    await argo.vault.put('red/hub', { token: 'a1'.repeat(32) });
    await restartedBy('hub', () => commit({ singleuser, proxy: { secretToken: 'ref+vault://kv/red/hub#/token' } }));
    expect(await restartedBy('hub', () => argo.vault.put('red/hub', { token: 'b2'.repeat(32) }))).toEqual([
      'hub',
      'proxy',
    ]);
    expect(await argo.secret('red', 'hub')).toMatchObject({
      'hub.config.ConfigurableHTTPProxy.auth_token': 'b2'.repeat(32),
      'hub.config.JupyterHub.cookie_secret': secret['hub.config.JupyterHub.cookie_secret'],
    });
  });

  it("rotates a supplied password in Bitnami's Keycloak, whose guard prefers the live one", async () => {
    await argo.vault.put('red/login', { password: 'first-admin-password' });
    const values = { auth: { adminPassword: 'ref+vault://kv/red/login#/password' } };
    await install('login', { ...filesOf('bitnami-keycloak'), 'values.yaml': values });
    const database = await argo.secret('red', 'login-postgresql');
    expect((await argo.secret('red', 'login-keycloak'))['admin-password']).toBe('first-admin-password');

    const rotate = () => argo.vault.put('red/login', { password: 'second-admin-password' });
    expect(await restartedBy('login', rotate)).toEqual(['login-keycloak']);
    expect((await argo.secret('red', 'login-keycloak'))['admin-password']).toBe('second-admin-password');
    expect(await argo.secret('red', 'login-postgresql')).toEqual(database);
  });
});
