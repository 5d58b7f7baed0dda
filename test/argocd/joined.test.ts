// The gateway and the plugin together, under a real Argo CD. PURSER_CHARTS names a folder with `jupyterhub`.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { startArgoCd } from '../support/argocd.js';
import { chartYaml, dumped, FACTS_CHART, manifest } from '../support/charts.js';
import { call, manifestRequest } from '../support/grpc.js';
import { repositoryFile } from '../support/projects.js';
import { Link } from '../support/repositories.js';
import { eventually } from '../support/servers.js';
import { find, PURSER, secretValues } from '../support/workspace.js';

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

const FACTS = {
  ...FACTS_CHART,
  'note.txt': 'beside the chart\n',
  'templates/plain.yaml': manifest('Secret', 'plain', 'stringData', 'order: {{ quote .Values.order }}', 'empty: ""'),
};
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
const under = (folder: string, files: object) =>
  Object.fromEntries(Object.entries(files).map(([path, content]) => [`${folder}/${path}`, content]));

describe('the gateway and the plugin together, under a real Argo CD', () => {
  let argo: Awaited<ReturnType<typeof startArgoCd>>;
  let [charts, apps, hubVersion] = ['', '', ''];
  /** What the tests have seen generated. */
  const generated: string[] = [];

  beforeAll(async () => {
    const hub = join(process.env.PURSER_CHARTS ?? '', 'jupyterhub');
    if (!existsSync(hub)) throw new Error('Set PURSER_CHARTS to a folder that holds the chart jupyterhub.');
    hubVersion = parse(readFileSync(join(hub, 'Chart.yaml'), 'utf8')).version;
    const settings = { gateway: { seal: true, cacheSeconds: 0 }, projects: { green: { options: { stable: true } } } };
    argo = await startArgoCd({ gateway: true, settings });
    for (const project of ['red', 'blue', 'green']) await argo.addProject(project);
    await argo.vault.put('red/hub', { clientSecret: SECRETS.hub });
    await argo.vault.put('red/shop', { password: SECRETS.red });
    for (const chart of [hub, FACTS, DRAWING]) charts = argo.publishChart(chart);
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
  const objectsOf = ({ manifests }) => manifests.map((text: string) => JSON.parse(text));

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

    // What `argocd app rollback` asks for. With an empty cache, the plugin has to render the old revision again.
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

  describe('beside native Argo CD', () => {
    const large = randomBytes(300_000).toString('hex');
    let refSources: object;
    beforeAll(() => {
      const layer = (name: string) => `order: ${name}\nseen: { ${name}: true }\n`;
      const { repoURL } = argo.commit('facts', {
        ...Object.fromEntries(
          ['a', 'b', 'env/m', 'env/z', 'env/deep/c', 'red/shop'].map((n) => [`${n}.yaml`, layer(n)]),
        ),
        'odd {a}.yaml': layer('odd'),
        'empty.yaml': '',
        'large.yaml': `large: "${large}"\n`,
        'note.txt': 'from Git, é $HOME\r\n',
      });
      refSources = { $values: { repo: { repo: repoURL }, targetRevision: 'main' } };
    });
    const render = async (address: string, helm: object) => {
      const source = { repoURL: charts, chart: 'facts', targetRevision: '1.0.0', helm };
      const changes = { revision: '1.0.0', hasMultipleSources: true, refSources, appLabelKey: 'app' };
      return objectsOf(await generate(address, 'red', source, changes));
    };
    const stable = (helm) => ({ ...helm, parameters: [...(helm.parameters ?? []), STABLE] });
    const files = (...names: string[]) => ({ valueFiles: names });

    it.each<[string, object]>([
      ['nothing', {}],
      ['valueFiles from both sources', files('$values/a.yaml', 'own.yaml', '$values/empty.yaml', '$values/./b.yaml')],
      ['a file that is named twice', files('$values/a.yaml', '$values/b.yaml', '$values/a.yaml')],
      ['a glob', files('$values/env/**/*.yaml')],
      ['a glob beside a file that it matches', files('$values/env/z.yaml', '$values/env/*.yaml')],
      ['braces in a name', files('$values/odd {a}.yaml')],
      ['variables in a path', files('$values/$ARGOCD_APP_NAMESPACE/$ARGOCD_APP_NAME.yaml')],
      ['a file of 600 kB', files('$values/large.yaml')],
      [
        'ignoreMissingValueFiles',
        { ...files('$values/no.yaml', 'no.yaml', '$values/no/*', '$values/a.yaml'), ignoreMissingValueFiles: true },
      ],
      ['values', { ...files('$values/a.yaml'), values: 'order: $inline\nfromChart: null' }],
      ['valuesObject', { values: 'lost: true', valuesObject: { raw: '{"order":"yes","list":[1.5,{"a":"010"}]}' } }],
      [
        'parameters',
        {
          parameters: [
            { name: 'order', value: 'a,b $ARGOCD_APP_NAME $$ $UNKNOWN' },
            { name: 'list', value: '{1,x}' },
            { name: 'a\\.b.c[1]', value: 'true' },
            { name: 'twice', value: '1', forceString: true },
            { name: 'twice', value: '2' },
          ],
        },
      ],
      [
        'fileParameters',
        {
          fileParameters: [
            { name: 'near', path: 'note.txt' },
            { name: 'far', path: '$values/note.txt' },
          ],
        },
      ],
      ['releaseName and namespace', { releaseName: 'other', namespace: 'elsewhere' }],
      ['kubeVersion and apiVersions', { kubeVersion: 'v1.29.3-eks-1', apiVersions: ['example.com/v1'] }],
      ['skipCrds and skipTests', { skipCrds: true, skipTests: true }],
      ['skipSchemaValidation', { values: 'port: text', skipSchemaValidation: true }],
      ['version and passCredentials', { version: 'v3', passCredentials: true }],
    ])('gives the same objects for %s', async (_name, helm) => {
      const [native, joined] = await Promise.all([render(argo.repoServer, helm), render(argo.entrance, stable(helm))]);

      expect(dumped(native, 'facts')).toHaveProperty('order');
      expect(joined).toEqual(native);
    });

    it.each([
      ['a missing file', files('$values/no.yaml'), /no.yaml does not exist/],
      ['a path out of the repository', files('$values/../a.yaml'), /outside the repository/],
      ['an unknown source', files('$other/a.yaml'), /does not have/],
      ['values that break the schema', { values: 'port: text' }, /port/],
    ])('also refuses %s', async (_name, helm, message) => {
      await expect(render(argo.repoServer, helm)).rejects.toThrow();
      await expect(render(argo.entrance, stable(helm))).rejects.toThrow(message);
    });

    it('follows a symbolic link only within the values repository', async () => {
      const links = { 'in.yaml': new Link('a.yaml'), 'out.yaml': new Link(argo.purserEnv.PURSER_CONFIG) };
      const { repoURL } = argo.commit('links', { 'a.yaml': 'order: linked', ...links });
      refSources = { $values: { repo: { repo: repoURL } } };

      expect(dumped(await render(argo.entrance, stable(files('$values/in.yaml'))), 'facts').order).toBe('linked');
      await expect(render(argo.entrance, stable(files('$values/out.yaml')))).rejects.toThrow(/does not exist/);
    });
  });

  it("hands over a project's charts by default, and nothing else", async () => {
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

  it('opens the Secrets of a plugin that the repository chose, and refuses Helm overrides there', async () => {
    await argo.createApplication('chosen', { project: 'red', source: { repoURL: apps, path: 'chosen' } });
    await argo.sync('chosen');
    const { drawn } = await argo.secret('red', 'chosen');
    generated.push(drawn);
    expect(drawn).toMatch(/^\w{24}$/);

    const overridden = { repoURL: apps, path: 'overridden', helm: { parameters: [STABLE] } };
    await expect(generate(argo.entrance, 'red', overridden)).rejects.toThrow(/multiple application sources/);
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

  it('leaves Secrets that cannot be applied to whoever goes around the gateway', async () => {
    const source = { repoURL: apps, path: 'drawing', plugin: { name: 'purser' } };
    const secret = find(objectsOf(await generate(argo.repoServer, 'red', source, { appName: 'named' })), 'Secret');

    expect(secret.data.drawn).toMatch(/^purser-sealed:/);
    expect(() => argo.kubernetes.apply([{ ...secret, metadata: { name: 'bypass', namespace: 'red' } }])).toThrow(
      /base64/,
    );
  });

  it('goes on after the key is rotated, without a hard refresh', async () => {
    const keyIds = () => {
      const entries = Object.entries(argo.redis.dump()).filter(([key]) => /^mfst\|.*\|handed\|/.test(key));
      return [...new Set(entries.join().match(/(?<=purser-sealed:1:)\w+/g))];
    };
    await argo.refresh('handed');
    const before = keyIds();
    execFileSync(process.execPath, [PURSER, 'state', 'rotate-key'], { env: argo.purserEnv });

    const { status } = await argo.refresh('handed');

    expect([status.sync.status, status.conditions]).toEqual(['Synced', undefined]);
    expect([before.length, keyIds().length]).toEqual([1, 1]);
    expect(keyIds()).not.toEqual(before);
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

  it('fails while the plugin is down', async () => {
    await argo.stopPlugin();
    const refreshed = await argo.hardRefresh('handed');
    await argo.startPlugin();

    expect(refreshed.status.sync.status).toBe('Unknown');
    expect(argo.conditionsOf(refreshed)).toMatch(/plugin/);
    expect((await argo.hardRefresh('handed')).status.sync.status).toBe('Synced');
  });

  it('has left no resolved or generated secret in Redis or in a log', async () => {
    expect(generated).toHaveLength(6);
    expect(argo.placesHolding(['purser-sealed:'])).toContainEqual(expect.stringMatching(/^mfst\|.*\|hub\|/));
    expect(argo.placesHolding([...Object.values(SECRETS), ...generated])).toEqual([]);

    // The same search does find what native rendering draws.
    const native = await generate(argo.entrance, 'red', { repoURL: apps, path: 'drawing' });
    expect(argo.placesHolding([secretValues(objectsOf(native)[0]).drawn])).not.toEqual([]);
  });
});
