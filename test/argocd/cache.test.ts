// Argo CD's cache saves renders, and decides nothing. Every refresh here is an ordinary one unless it says otherwise.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startArgoCd } from '../support/argocd.js';
import { chartYaml } from '../support/charts.js';
import { installChart } from '../support/install.js';
import { secretOf, trustProject } from '../support/projects.js';
import { eventually } from '../support/servers.js';
import { Workspace } from '../support/workspace.js';

const SETTINGS = { gateway: { cacheSeconds: 1 } };
/** Far longer than `cacheSeconds`, and far shorter than anything that Argo CD or Vault keeps. */
const PATIENCE_MS = 60_000;

const TEMPLATE = `apiVersion: v1
kind: {{ .Values.kind }}
metadata: { name: {{ .Release.Name }} }
{{ if eq .Values.kind "Secret" }}stringData{{ else }}data{{ end }}:
  edition: {{ .Values.edition }}
  token: {{ quote .Values.token }}
  {{- if .Values.generates }}
  password: {{ randAlphaNum 16 | quote }}
  {{- end }}
`;

const STABLE = { helm: { valuesObject: { generates: true }, parameters: [{ name: 'purser.stable', value: 'true' }] } };

/** How an application of each kind names its sources, given the repositories of its chart and of its values. */
const KINDS = {
  chart: (repoURL: string) => ({ source: { repoURL, path: 'chart' } }),
  plugin: (repoURL: string) => ({ source: { repoURL, path: 'chart', plugin: { name: 'purser' } } }),
  stable: (repoURL: string) => ({ source: { repoURL, path: 'chart', ...STABLE } }),
  'two-sources': (repoURL: string, valuesURL: string) => ({
    sources: [
      { repoURL, path: 'chart', helm: { valueFiles: ['$values/prod.yaml'] } },
      { repoURL: valuesURL, ref: 'values' },
    ],
  }),
  files: (repoURL: string) => ({ source: { repoURL, path: 'files' } }),
};
type Kind = keyof typeof KINDS;
const ALL = Object.keys(KINDS) as Kind[];
const CHARTS = ALL.filter((kind) => kind !== 'files');

let argo: Awaited<ReturnType<typeof startArgoCd>>;

function valuesOf(name: string, project: string, changes = {}) {
  return { kind: 'Secret', edition: 'first', token: `ref+vault://kv/${project}/${name}#/token`, ...changes };
}

/** An application with a repository and a secret of its own. */
async function create(name: string, kind: Kind, { project = 'red', values = {} } = {}) {
  const all = valuesOf(name, project, values);
  const { token } = all;
  await argo.vault.put(`${project}/${name}`, { token: `first-token-of-${name}` });
  const { repoURL } = argo.commit(name, {
    'chart/Chart.yaml': chartYaml('chart'),
    'chart/values.yaml': kind === 'two-sources' ? { ...all, token: '' } : all,
    'chart/templates/all.yaml': TEMPLATE,
    'files/secret.json': secretOf({ token }, name),
  });
  const valuesURL = argo.commit(`${name}-values`, { 'prod.yaml': { token } }).repoURL;
  await argo.createApplication(name, { project, ...KINDS[kind](repoURL, valuesURL) });
}

async function deploy(...args: Parameters<typeof create>) {
  await create(...args);
  await argo.sync(args[0]);
}

/** The sync status, or the error in its place. */
const stateOf = (application): string => argo.conditionsOf(application) || application.status.sync.status;
const compare = async (name: string) => stateOf(await argo.refresh(name));

const comparesAs = (name: string, state: string) =>
  expect.poll(() => compare(name), { timeout: PATIENCE_MS }).toContain(state);

async function rendersDuring(action: () => Promise<unknown>): Promise<number> {
  const before = argo.helmRuns().length;
  await action();
  return argo.helmRuns().length - before;
}

describe("Argo CD's cache", () => {
  const workspace = new Workspace();

  beforeAll(async () => {
    const settings = { ...SETTINGS, tenancy: { secretsIn: 'anywhere' } };
    argo = await startArgoCd({ gateway: true, apiServer: true, notesHelmRuns: true, settings });
    await argo.addProject('red');
    for (const kind of ALL) await deploy(kind, kind);
  });
  afterAll(async () => {
    await argo?.stop();
    workspace.remove();
  });

  it.each(CHARTS)('saves Helm at a repeat comparison: %s', async (name) => {
    await compare(name);
    const thrice = async () => {
      for (let count = 0; count < 3; count++) expect(await compare(name)).toBe('Synced');
    };

    expect(await rendersDuring(thrice)).toBe(0);
    expect(await rendersDuring(() => argo.hardRefresh(name))).toBeGreaterThan(0);
  });

  it.each(ALL)('does not hold back a changed secret: %s', async (name) => {
    const before = await argo.secret('red', name);
    await argo.vault.put(`red/${name}`, { token: `second-token-of-${name}` });
    await comparesAs(name, 'OutOfSync');
    await argo.sync(name);

    expect(await argo.secret('red', name)).toEqual({ ...before, token: `second-token-of-${name}` });
  });

  it('does not hold back a rotation', async () => {
    const before = await argo.secret('red', 'stable');
    const { status, stderr } = await workspace.purser(['rotate', 'stable'], { env: argo.purserEnv });
    expect(status, stderr).toBe(0);
    await comparesAs('stable', 'OutOfSync');
    await argo.sync('stable');

    const { password } = await argo.secret('red', 'stable');
    expect(password).toMatch(/^\w{16}$/);
    expect(password).not.toBe(before.password);
  });

  it('does not hold back a denial', async () => {
    await argo.vault.policy('red', ['kv/data/nothing']);
    for (const name of ALL) await comparesAs(name, 'Vault denies reading');
    expect((await argo.trySync('chart')).phase).toBe('Error');

    await trustProject(argo.vault, 'red');
    for (const name of ALL) await comparesAs(name, 'Synced');
  });

  it('does not go on serving a project that is removed', async () => {
    await argo.addProject('gone');
    await deploy('gone-chart', 'chart', { project: 'gone' });
    await deploy('gone-files', 'files', { project: 'gone' });
    await deploy('gone-stable', 'stable', { project: 'gone', values: { token: 'none' } });
    const names = ['gone-chart', 'gone-files', 'gone-stable'];
    for (const name of names) expect(await compare(name)).toBe('Synced');
    delete argo.chartValues.projects.gone;
    installChart(argo.kubernetes, argo.chartValues);

    for (const name of names) await comparesAs(name, 'error[identity]');
    for (const name of names) await argo.deleteApplication(name);
  });

  it.each(['chart', 'files'] as const)('logs in anew at a hard refresh: %s', async (kind) => {
    const [project, name] = [`roles-${kind}`, `roles-${kind}`];
    const role = `auth/kubernetes/role/${project}`;
    await argo.addProject(project);
    await argo.vault.api('POST', role, { token_policies: 'mistyped' });
    await create(name, kind, { project });
    expect(await compare(name)).toContain('Vault denies reading');

    await trustProject(argo.vault, project);
    expect(stateOf(await argo.hardRefresh(name))).toBe('OutOfSync');

    await argo.vault.api('DELETE', role);
    expect(stateOf(await argo.hardRefresh(name))).toContain('invalid role name');
    expect(await compare(name)).toContain('invalid role name');
    await argo.deleteApplication(name);
  });

  it.each(['chart', 'plugin'] as const)('keeps no error: %s', async (kind) => {
    const name = `early-${kind}`;
    await create(name, kind, { values: { token: `ref+vault://kv/red/${name}-later#/token` } });
    // The repo-server would keep an error once it has come three times in a row.
    for (let count = 0; count < 5; count++) expect(await compare(name)).toContain('error[absent]');
    await argo.vault.put(`red/${name}-later`, { token: 'a-late-token' });

    await comparesAs(name, 'OutOfSync');
  });

  it('lets comparisons, syncs and rollbacks go on while Vault is sealed', async () => {
    await deploy('veteran', 'stable');
    const first = await argo.secret('red', 'veteran');
    argo.commit('veteran', { 'chart/values.yaml': valuesOf('veteran', 'red', { edition: 'second' }) });
    await compare('veteran');
    await argo.sync('veteran');
    for (const name of CHARTS) await compare(name);

    async function goesOn() {
      for (const name of CHARTS) expect([name, await compare(name)]).toEqual([name, 'Synced']);
      const { status, stderr } = await argo.cli('admin', ['app', 'rollback', 'veteran', '0']);
      expect(status, stderr).toBe(0);
      expect(await argo.secret('red', 'veteran')).toEqual(first);
      await argo.sync('veteran');
      expect(await argo.secret('red', 'veteran')).toEqual({ ...first, edition: 'second' });
    }

    await argo.vault.seal();
    try {
      await goesOn();
      for (const name of [...CHARTS, 'veteran']) expect(stateOf(await argo.hardRefresh(name))).toContain('sealed');
      await goesOn();
      await argo.restartGateway();
      await goesOn();
    } finally {
      await argo.vault.unseal();
    }
  });

  it('holds nothing readable of a secret that may stand in a ConfigMap', async () => {
    await deploy('open', 'chart', { values: { kind: 'ConfigMap' } });
    expect((await argo.configMap('red', 'open')).token).toBe('first-token-of-open');

    // The controller keeps the objects that it compares, and hides only a Secret's values.
    const places = argo.placesHolding(['first-token-of-open']);
    expect(places).toEqual([expect.stringMatching(/^app\|managed-resources\|open\|/)]);
  });

  it('holds no other secret', async () => {
    const { password } = await argo.secret('red', 'stable');
    const tokens = ALL.flatMap((name) => [`first-token-of-${name}`, `second-token-of-${name}`]);
    expect(argo.placesHolding([password, ...tokens])).toEqual([]);
  });

  it('gives way at once to a value that goes live before a proposed one', async () => {
    const reloads = () => argo.logs().gateway.split('the new settings are in force').length;
    const before = reloads();
    argo.configure({ gateway: { cacheSeconds: 3600 } });
    await eventually(() => reloads() > before, 'the new settings');
    await create('restored', 'stable');
    for (let count = 0; count < 2; count++) expect(await compare('restored')).toBe('OutOfSync');

    argo.kubernetes.apply([secretOf({ password: 'fromTheBackup123' }, 'restored')], '-n', 'red');
    await argo.sync('restored');
    expect((await argo.secret('red', 'restored')).password).toBe('fromTheBackup123');
  });
});

describe('an installation without a state', () => {
  beforeAll(async () => {
    argo = await startArgoCd({ gateway: true, notesHelmRuns: true, settings: SETTINGS });
    await argo.addProject('red');
    // The chart always names a state, so this is a settings file that someone keeps by hand.
    const path = '/api/v1/namespaces/argocd/configmaps/purser';
    const settings = (await argo.kubernetes.api('GET', path)).data['settings.yaml'].replace(/^state:\n.*\n/m, '');
    expect(settings).not.toContain('state');
    await argo.kubernetes.api('PATCH', path, { data: { 'settings.yaml': settings } });
    await argo.kubernetes.api(
      'DELETE',
      '/apis/rbac.authorization.k8s.io/v1/namespaces/purser-state/roles/purser-state',
    );
    argo.refreshVolumes();
    await argo.restartGateway();
  });
  afterAll(() => argo?.stop());

  it.each(['chart', 'plugin', 'two-sources'] as const)('renders, seals and caches: %s', async (name) => {
    await deploy(name, name);
    await argo.restartGateway();
    expect(await compare(name)).toBe('Synced');
    expect(await rendersDuring(() => compare(name))).toBe(0);

    await argo.vault.put(`red/${name}`, { token: 'a-second-token' });
    await comparesAs(name, 'OutOfSync');
    await argo.sync(name);
    expect((await argo.secret('red', name)).token).toBe('a-second-token');
    expect(argo.placesHolding([`first-token-of-${name}`, 'a-second-token'])).toEqual([]);
  });
});
