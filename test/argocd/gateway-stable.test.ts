// Stable charts and the plugin's sources through the gateway, under a real Argo CD. PURSER_CHARTS names a folder with `jupyterhub`.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { startArgoCd } from '../support/argocd.js';
import { chartYaml, manifest } from '../support/charts.js';
import { call, manifestRequest, objectsOf } from '../support/grpc.js';
import { repositoryFile } from '../support/projects.js';
import { under } from '../support/repositories.js';
import { eventually } from '../support/servers.js';
import { PURSER, secretValues, Workspace } from '../support/workspace.js';

const STABLE = { name: 'purser.stable', value: 'true' };
const SECRETS = {
  hub: 'the-oauth-client-secret',
  red: 'red p@ss "word" $HOME\nsecond line',
  rotated: 'the-rotated-password',
};
const TOKENS = ['ConfigurableHTTPProxy.auth_token', 'JupyterHub.cookie_secret', 'CryptKeeper.keys'].map(
  (name) => `hub.config.${name}`,
);
const tokensOf = (secret) => TOKENS.map((key) => secret[key]);

const DRAWING = {
  'Chart.yaml': chartYaml('drawing'),
  'templates/secret.yaml': manifest(
    'Secret',
    '{{ .Release.Name }}',
    'stringData',
    'drawn: {{ randAlphaNum 24 }}',
    'given: {{ .Values.given | default "" | quote }}',
  ),
};

describe('stable rendering through the gateway', () => {
  let argo: Awaited<ReturnType<typeof startArgoCd>>;
  let [charts, apps, hubVersion] = ['', '', ''];
  /** What the tests have seen generated. */
  const generated: string[] = [];

  beforeAll(async () => {
    const hub = join(process.env.PURSER_CHARTS ?? '', 'jupyterhub');
    if (!existsSync(hub)) throw new Error('Set PURSER_CHARTS to a folder that holds the chart jupyterhub.');
    hubVersion = parse(readFileSync(join(hub, 'Chart.yaml'), 'utf8')).version;
    const settings = { gateway: { cacheSeconds: 0 }, projects: { green: { options: { stable: true } } } };
    argo = await startArgoCd({ gateway: true, apiServer: true, settings });
    for (const project of ['red', 'blue', 'green']) await argo.addProject(project);
    await argo.vault.put('red/hub', { clientSecret: SECRETS.hub });
    await argo.vault.put('red/shop', { password: SECRETS.red });
    for (const chart of [hub, DRAWING]) charts = argo.publishChart(chart);
    apps = argo.commit('apps', {
      ...under('drawing', DRAWING),
      ...under('overridden', { ...DRAWING, '.argocd-source.yaml': { helm: { releaseName: 'other' } } }),
      ...under('chosen', { ...DRAWING, '.argocd-source.yaml': { plugin: { name: 'purser' } } }),
      ...under('both', { ...DRAWING, 'kustomization.yaml': { configMapGenerator: [{ name: 'kustomized' }] } }),
      'plain/map.yaml': manifest('ConfigMap', 'plain', 'data', 'a: b'),
    }).repoURL;
  });
  afterAll(() => argo?.stop());

  /** The example's sources, with the repositories that are served here. */
  function hubSources(repoURL: string) {
    const [chart, values] = parse(repositoryFile('examples/joined/application.yaml')).spec.sources;
    return [
      { ...chart, repoURL: charts, targetRevision: hubVersion },
      { ...values, repoURL },
    ];
  }
  const generate = (address: string, project: string, source: object, changes = {}) =>
    call(address, 'GenerateManifest', manifestRequest(project, source, changes));

  it('holds JupyterHub still, deploys a commit to its values, and rolls back', async () => {
    const values = repositoryFile('examples/joined/hub.yaml');
    const sources = hubSources(argo.commit('hub', { 'hub.yaml': values }).repoURL);
    await argo.createApplication('hub', { project: 'red', sources });
    const { spec, status } = await argo.sync('hub');
    const first = await argo.secret('red', 'hub');
    generated.push(...tokensOf(first));
    expect(tokensOf(first)).toEqual(TOKENS.map(() => expect.stringMatching(/^\w{64}$/)));
    expect(first['values.yaml']).toContain(SECRETS.hub);
    expect([spec.sources, status.sourceTypes[0]]).toEqual([sources, 'Helm']);

    for (let count = 0; count < 11; count++) {
      if (count === 10) argo.redis.flush();
      const { status } = await argo.hardRefresh('hub');
      expect([status.sync.status, status.conditions]).toEqual(['Synced', undefined]);
    }

    argo.commit('hub', { 'hub.yaml': `${values}singleuser: { defaultUrl: /second-commit }\n` });
    expect((await argo.refresh('hub')).status.sync.status).toBe('OutOfSync');
    const { history } = (await argo.sync('hub')).status;
    const second = await argo.secret('red', 'hub');
    expect(second['values.yaml']).toContain('/second-commit');
    expect(tokensOf(second)).toEqual(tokensOf(first));

    // What `argocd app rollback` asks for. With an empty cache, Purser has to render the old revision again.
    argo.redis.flush();
    const rollback = await argo.trySync('hub', { revisions: history[0].revisions, sources: history[0].sources });
    expect(rollback.phase).toBe('Succeeded');
    expect(await argo.secret('red', 'hub')).toEqual(first);
  });

  it('keeps the live tokens of a native installation when the parameter is added', async () => {
    const values = { prePuller: { hook: { enabled: false } }, scheduling: { userScheduler: { enabled: false } } };
    const [chart, ref] = hubSources(argo.commit('earlier', { 'hub.yaml': values }).repoURL);
    const native = { ...chart, helm: { valueFiles: chart.helm.valueFiles } };
    await argo.createApplication('earlier', { project: 'blue', sources: [native, ref] });
    await argo.sync('earlier');
    const live = await argo.secret('blue', 'hub');
    expect((await argo.hardRefresh('earlier')).status.sync.status).toBe('OutOfSync');

    await argo.updateApplication('earlier', { sources: [chart, ref] });
    await argo.hardRefresh('earlier');
    await argo.sync('earlier');

    expect(await argo.secret('blue', 'hub')).toEqual(live);
    expect((await argo.hardRefresh('earlier')).status.sync.status).toBe('Synced');
  });

  it("makes a project's charts stable by default, and nothing else", async () => {
    const twice = async (source: object) => {
      const render = () => generate(argo.entrance, 'green', source, { noCache: true, revision: source.targetRevision });
      await argo.createApplication('shop', { project: 'green', source: { repoURL: apps, path: 'plain' } });
      const responses = [await render(), await render()];
      await argo.deleteApplication('shop');
      return [responses[0].sourceType, responses[0].manifests.join() === responses[1].manifests.join()];
    };
    const optOut = { parameters: [{ ...STABLE, value: 'false' }] };

    expect(await twice({ repoURL: charts, chart: 'drawing', targetRevision: '1.0.0' })).toEqual(['Helm', true]);
    expect(await twice({ repoURL: apps, path: 'drawing' })).toEqual(['Helm', true]);
    expect(await twice({ repoURL: apps, path: 'drawing', helm: optOut })).toEqual(['Helm', false]);
    expect(await twice({ repoURL: apps, path: 'both' })).toEqual(['Kustomize', true]);
    expect(await twice({ repoURL: apps, path: 'plain' })).toEqual(['Directory', true]);
  });

  it('renders for the plugin where the repository chose it', async () => {
    await argo.createApplication('chosen', { project: 'red', source: { repoURL: apps, path: 'chosen' } });
    await argo.sync('chosen');
    const { drawn } = await argo.secret('red', 'chosen');
    generated.push(drawn);
    expect(drawn).toMatch(/^\w{24}$/);
  });

  it('holds a chart still that has an override', async () => {
    const source = { repoURL: apps, path: 'overridden', helm: { parameters: [STABLE] } };
    await argo.createApplication('overridden', { project: 'red', source });
    await argo.sync('overridden');

    expect((await argo.secret('red', 'other')).drawn).toMatch(/^\w{24}$/);
    expect((await argo.hardRefresh('overridden')).status.sync.status).toBe('Synced');
  });

  const given = { name: 'given', value: 'ref+vault://kv/red/shop#/password' };
  it.each([
    ['handed', { helm: { parameters: [STABLE, given] } }],
    ['named', { plugin: { name: 'purser', parameters: [{ name: 'parameters', map: { given: given.value } }] } }],
  ])("does not give the first project's secrets to the %s application when it moves", async (name, block) => {
    await argo.createApplication(name, { project: 'red', source: { repoURL: apps, path: 'drawing', ...block } });
    await argo.sync(name);
    const secret = await argo.secret('red', name);
    generated.push(secret.drawn);
    expect(secret.given).toBe(SECRETS.red);

    await argo.updateApplication(name, { project: 'blue' });
    expect(argo.conditionsOf(await argo.refresh(name))).toMatch(/error\[denied\]/);
    await argo.updateApplication(name, { project: 'red' });
  });

  it.each(['handed', 'named'])('previews local files for the %s application, and stores nothing', async (name) => {
    const workspace = new Workspace();
    onTestFinished(() => workspace.remove());
    const added = manifest('ConfigMap', 'previewed', 'data', 'colour: {{ upper "teal" }}');
    workspace.write(under('drawing', { ...DRAWING, 'templates/map.yaml': added }));
    await argo.refresh(name);

    const preview = await argo.cli('admin', [
      'app',
      'diff',
      name,
      `--local=${workspace.repo}`,
      '--server-side-generate',
    ]);

    expect(preview.stdout, preview.stderr).toMatch(/previewed =+\n[\s\S]*colour: TEAL/);
    expect(preview.status).toBe(1);
    expect((await argo.hardRefresh(name)).status.sync.status).toBe('Synced');
  });

  it('gives nothing that can be applied to whoever goes around the gateway', async () => {
    const parameters = [{ name: 'parameters', map: { map: { given: given.value } } }];
    const source = { repoURL: apps, path: 'drawing', plugin: { name: 'purser', parameters } };

    const objects = objectsOf(await generate(argo.repoServer, 'red', source, { appName: 'named' }));

    expect(objects).toMatchObject([{ kind: 'ForTheGatewayOnly', envelope: { outcome: 'unexpected' } }]);
    expect(() => argo.kubernetes.apply(objects)).toThrow(/no matches for kind/);
  });

  it('goes on after the key is rotated, without a hard refresh', async () => {
    const keyIds = () => {
      const entries = Object.entries(argo.redis.dump()).filter(([key]) => /^mfst\|.*\|handed\./.test(key));
      return [...new Set(entries.join().match(/(?<=purser-sealed:2:)\w+/g))];
    };
    await argo.refresh('handed');
    const before = keyIds();
    execFileSync(process.execPath, [PURSER, 'state', 'rotate-key'], { env: argo.purserEnv });

    const { status } = await argo.refresh('handed');

    expect([status.sync.status, status.conditions]).toEqual(['Synced', undefined]);
    expect([before.length, keyIds().filter((id) => !before.includes(id)).length]).toEqual([1, 1]);
  });

  it('deploys a value that changes in Vault, with purser watch', async () => {
    await argo.vault.put('red/watched', { password: SECRETS.red });
    const parameters = [STABLE, { name: 'given', value: 'ref+vault://kv/red/watched#/password' }];
    const source = { repoURL: apps, path: 'drawing', helm: { parameters } };
    await argo.createApplication('watched', { project: 'red', source, syncPolicy: { automated: { selfHeal: true } } });
    const first = await eventually(() => argo.secret('red', 'watched'), 'the first sync', 120_000);
    const watch = await argo.startWatch();
    onTestFinished(() => watch.stop());

    await argo.vault.put('red/watched', { password: SECRETS.rotated });
    await eventually(async () => (await argo.secret('red', 'watched')).given === SECRETS.rotated, 'the value', 120_000);

    expect((await argo.secret('red', 'watched')).drawn).toBe(first.drawn);
  });

  it('fails, and does not render natively, while the repo-server cannot reach the socket', async () => {
    const socket = join(argo.sockets, 'purser-gateway.sock');
    renameSync(socket, `${socket}.away`);
    const refreshed = await argo.hardRefresh('handed');
    renameSync(`${socket}.away`, socket);

    expect(refreshed.status.sync.status).toBe('Unknown');
    expect(argo.conditionsOf(refreshed)).toMatch(/plugin/);
    expect((await argo.hardRefresh('handed')).status.sync.status).toBe('Synced');
  });

  it('has left no resolved or generated secret in Redis or in a log', async () => {
    expect(generated).toHaveLength(6);
    expect(argo.placesHolding(['purser-sealed:'])).toContainEqual(expect.stringMatching(/^mfst\|.*\|hub\./));
    expect(argo.placesHolding([...Object.values(SECRETS), ...generated])).toEqual([]);

    // The same search does find what native rendering draws.
    const native = await generate(argo.entrance, 'red', { repoURL: apps, path: 'drawing' });
    expect(argo.placesHolding([secretValues(objectsOf(native)[0]).drawn])).not.toEqual([]);
  });
});
