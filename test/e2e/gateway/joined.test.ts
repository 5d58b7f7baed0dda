import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { asArgoCd, DUMP, dumped, manifest, withSettings } from '../../support/charts.js';
import { startGateway } from '../../support/gateway.js';
import { call, manifestRequest, startRepoServer } from '../../support/grpc.js';
import { responseOf } from '../../support/native-helm.js';
import { renderWithPlugin } from '../../support/plugin-server.js';
import { repositoryFile } from '../../support/projects.js';
import { lacks } from '../../support/tools.js';
import { startVault } from '../../support/vault.js';
import { base64, find, secretValues, Workspace } from '../../support/workspace.js';

const STABLE = { name: 'purser.stable', value: 'true' };
const COMMIT = 'c0ffee'.padEnd(40, '0');
const VALUES_REPO = { repo: 'https://git.example/values.git', password: 'the-git-password' };
const LOOKALIKE = 'ref+vault://kv/red/hub#/other';
const NAMED = { path: 'drawing', plugin: { name: 'purser' } };

describe.skipIf(lacks('vault', 'helm'))('the gateway and the plugin together', () => {
  const workspace = new Workspace();
  let vault: Awaited<ReturnType<typeof startVault>>;
  let upstream: Awaited<ReturnType<typeof startRepoServer>>;
  let gateway: Awaited<ReturnType<typeof startGateway>>;
  let env: Record<string, string>;
  let settings: object;
  /** The files in the values repository, and what the repo-server was asked and has answered. */
  let files: Record<string, string | Buffer>;
  let asked: Record<'renders' | 'files' | 'revisions' | 'updates', object[]>;
  let answers: object[];
  const render = (request) =>
    request.source.plugin ? renderWithPlugin(workspace, request, env) : { ...responseOf([]), sourceType: 'Directory' };
  let produce = render;

  const ask = (method: string, request: object) => call(gateway.address, method, request, { tls: false });
  const generate = (source: object, changes = {}, project = 'red') => {
    const refSources = { $values: { repo: VALUES_REPO, targetRevision: 'main' } };
    const request = manifestRequest(project, source, { hasMultipleSources: true, refSources, ...changes });
    return ask('GenerateManifest', request);
  };
  const objectsOf = async (...args) => (await generate(...args)).manifests.map((text: string) => JSON.parse(text));
  const stable = (helm = {}, path = 'dump') => ({ path, helm: { parameters: [STABLE], ...helm } });

  beforeAll(async () => {
    vault = await startVault();
    await vault.put('red/hub', { clientSecret: LOOKALIKE, other: 'must-stay-unread' });
    workspace.chart('dump', { 'secret.yaml': DUMP });
    workspace.chart('drawing', { 'secret.yaml': manifest('Secret', 'db', 'stringData', 'a: {{ randAlpha 20 }}') });
    settings = {
      stores: { vault: { type: 'vault', address: vault.address, auth: { method: 'token', token: vault.token } } },
      gateway: { seal: true, cacheSeconds: 0 },
      options: { newInstall: true },
      projects: { green: { options: { stable: true } } },
    };
    env = withSettings(workspace, settings);
    upstream = await startRepoServer({
      async GenerateManifest(request) {
        asked.renders.push(request);
        answers.push(await produce(request));
        return answers.at(-1);
      },
      GetGitFiles(request) {
        asked.files.push(request);
        return { map: request.path in files ? { [request.path]: Buffer.from(files[request.path]) } : {} };
      },
      ResolveRevision: (request) => asked.revisions.push(request) && { revision: COMMIT },
      UpdateRevisionForPaths: (request) => asked.updates.push(request) && {},
    });
    gateway = await startGateway(upstream.address, { ...workspace.env, ...env }, [
      '--plaintext',
      '--upstream-plaintext',
    ]);
  });
  beforeEach(() => {
    [files, answers, produce] = [{}, [], render];
    asked = { renders: [], files: [], revisions: [], updates: [] };
  });
  afterAll(async () => {
    await Promise.all([gateway, upstream, vault].map((server) => server?.stop()));
    workspace.remove();
  });

  it("renders the example's values, seals them on the way, and takes the output for data", async () => {
    files = { 'hub.yaml': repositoryFile('examples/joined/hub.yaml') };
    const { helm } = parse(repositoryFile('examples/joined/application.yaml')).spec.sources[0];
    const values = dumped(await objectsOf({ path: 'dump', helm }), 'dump');

    expect(values.hub.config.GitHubOAuthenticator.client_secret).toBe(LOOKALIKE);
    expect(Object.keys(values)).toEqual(['hub', 'prePuller']);
    expect(JSON.parse(answers[0].manifests[0]).data).toEqual({ values: expect.stringMatching(/^purser-sealed:1:/) });
  });

  it('fetches all files from one commit, with their credentials, and carries large ones', async () => {
    const large = randomBytes(200_000).toString('hex');
    files = { 'a.yaml': `large: "${large}"`, 'note.txt': 'é\r\n' };
    const source = stable({
      valueFiles: ['$values/a.yaml'],
      fileParameters: [{ name: 'b', path: '$values/note.txt' }],
    });

    expect(dumped(await objectsOf(source, { noCache: true }), 'dump')).toEqual({ large, b: 'é\r\n' });
    expect(asked.revisions).toEqual([{ repo: VALUES_REPO, revision: 'main', noRevisionCache: true }]);
    const query = { repo: VALUES_REPO, revision: COMMIT, newGlobbing: true };
    expect(asked.files).toEqual([0, 1].map(() => expect.objectContaining(query)));
  });

  it('sends the same source, and so the same cache key, until the files or the project change', async () => {
    produce = () => ({ sourceType: 'Plugin' });
    const source = stable({ valueFiles: ['$values/a.yaml'] });
    for (const [content, project] of [
      ['a: 1', 'red'],
      ['a: 1', 'red'],
      ['a: 2', 'red'],
      ['a: 1', 'blue'],
    ]) {
      files = { 'a.yaml': content };
      await generate(source, {}, project);
    }
    const sent = asked.renders.map((request) => JSON.stringify(request.source));

    expect(sent.map((each) => sent.indexOf(each))).toEqual([0, 0, 2, 3]);
  });

  it('lets the repo-server see the other sources when it looks for changed paths', async () => {
    produce = () => ({ sourceType: 'Plugin' });
    files = { 'a.yaml': 'a: 1' };
    const sources = [stable({ valueFiles: ['$values/a.yaml'] }), stable()];
    for (const source of sources) {
      await generate(source);
      await ask('UpdateRevisionForPaths', { appName: 'shop', namespace: 'red', kubeVersion: '1.34.0', source });
    }

    expect(asked.updates.map(({ source }) => source)).toEqual([sources[0], asked.renders[1].source]);
  });

  it("follows a project's default for charts, unless the source declines", async () => {
    produce = ({ source }) => ({ sourceType: source.plugin ? 'Plugin' : 'Helm' });
    const declining = stable({ parameters: [{ ...STABLE, value: 'false' }] });
    const chart = { path: 'dump', helm: { releaseName: 'a' } };
    for (const source of [chart, declining, { path: 'plain' }, { path: 'dump', directory: { recurse: true } }, {}])
      await generate(source, {}, 'green');
    await generate(chart);

    expect(asked.renders.map(({ source }) => 'plugin' in source)).toEqual([true, false, false, false, false, false]);
  });

  it('hands over the options, a list among them', async () => {
    const fresh = { name: 'purser.fresh', value: '{secret.yaml, absent.yaml}' };

    await expect(generate(stable({ parameters: [STABLE, fresh] }, 'drawing'))).rejects.toThrow(/names absent.yaml,/);
  });

  it('renders again what was cached for another project, or before the key was rotated', async () => {
    const red = secretValues(find(await objectsOf(NAMED), 'Secret'));
    const [cached] = answers;
    produce = (request) => (request.noCache ? render(request) : cached);
    expect(JSON.stringify(cached)).not.toMatch(new RegExp(`${red.a}|${base64(red.a).slice(0, -2)}`));

    expect(secretValues(find(await objectsOf(NAMED), 'Secret'))).toEqual(red);
    expect(secretValues(find(await objectsOf(NAMED, {}, 'blue'), 'Secret'))).not.toEqual(red);
    expect((await workspace.purser(['state', 'rotate-key'], { env })).stdout).toMatch(/removed the sealing key/);
    expect(secretValues(find(await objectsOf(NAMED), 'Secret'))).toEqual(red);
    expect(asked.renders.map(({ noCache }) => noCache === true)).toEqual([false, false, false, true, false, true]);

    produce = () => cached;
    await expect(generate(NAMED)).rejects.toThrow(/cannot open/);
  });

  it('neither seals nor opens for the hydrator', async () => {
    const source = stable({ values: 'a: 1' });
    await generate(source, { kubeVersion: '' });
    expect(dumped(answers[0].manifests.map(JSON.parse), 'dump')).toEqual({ a: 1 });

    await generate(source);
    produce = () => answers[1];
    expect((await generate(source, { kubeVersion: '' })).manifests).toEqual(answers[1].manifests);
  });

  it('never falls back to native rendering', async () => {
    produce = () => Promise.reject(new Error('the plugin is down'));
    await expect(generate(stable())).rejects.toThrow('the plugin is down');
    expect(asked.renders).toHaveLength(1);

    produce = () => ({ sourceType: 'Helm' });
    await expect(generate(stable())).rejects.toThrow(/did not render this source with the plugin/);
  });

  it('refuses a native answer for a source that names the plugin, unless there is nothing to render', async () => {
    produce = () => ({ ...responseOf([{ kind: 'ConfigMap', data: { a: LOOKALIKE } }]), sourceType: 'Directory' });
    await expect(generate(NAMED)).rejects.toThrow(/did not render this source with the plugin/);

    produce = () => ({ revision: COMMIT });
    expect(await generate({ plugin: NAMED.plugin })).toMatchObject({ revision: COMMIT });
  });

  it.each([
    ['a missing file', { valueFiles: ['$values/no.yaml'] }, /\$values\/no.yaml does not exist/],
    ['a missing file parameter', { fileParameters: [{ name: 'a', path: '$values/no' }] }, /does not exist/],
    ['an unknown source', { valueFiles: ['$other/a.yaml'], ignoreMissingValueFiles: true }, /ref: other/],
    ['a path out of the repository', { valueFiles: ['$values/a/../../b'] }, /outside the repository/],
    ['the revision in a path', { valueFiles: ['$values/$ARGOCD_APP_REVISION'] }, /before the revision is known/],
    ['a setting of a later Argo CD', { future: 'on' }, /cannot hand to the plugin/],
    ['more than the environment holds', { valueFiles: ['$values/huge'] }, /too large/],
  ])('refuses %s before anything is rendered', async (_name, helm, message) => {
    files = { huge: randomBytes(1_300_000) };

    await expect(generate(stable(helm))).rejects.toThrow(message);
    expect(asked.renders).toEqual([]);
  });

  it('has the plugin refuse a parcel whose parameter the repository has replaced', async () => {
    const parameters = [{ name: 'releaseName', string: 'other' }];
    produce = ({ source, ...request }) =>
      render({ ...request, source: { ...source, plugin: { ...source.plugin, parameters } } });

    await expect(generate(stable({ values: 'a: 1' }))).rejects.toThrow(/cannot read the source/);
  });

  it('has the plugin refuse a parcel that is damaged', async () => {
    const options = asArgoCd(
      workspace,
      'dump',
      { handover: 1 },
      { settings, env: { ARGOCD_ENV_PURSER_PARCEL_0: 'x' } },
    );

    expect(await workspace.failure(['plugin', 'generate'], options)).toMatch(/cannot read the source/);
  });
});
