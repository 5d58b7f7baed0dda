// Rendering an Application from a checkout, for doctor and migrate.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { Checkout } from '../../src/tools/repository/checkout.ts';
import { type RenderOptions, renderApplication } from '../../src/tools/repository/render.ts';
import { serveChart } from '../support/chart-repository.js';
import { manifest } from '../support/charts.js';
import { lacks, tool } from '../support/tools.js';
import { find, secretValues, Workspace } from '../support/workspace.js';

const REPO = 'https://git.example/red/apps.git';
const REFERENCE = 'ref+vault://kv/shop#/password';

describe.skipIf(lacks('helm', 'kustomize'))('rendering an Application from a checkout', () => {
  let workspace: Workspace;
  let checkout: Checkout;
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=a', '-c', 'user.email=a@example.com', ...args], {
      cwd: workspace.repo,
      stdio: 'pipe',
    }).toString();

  beforeAll(() => {
    const secret = [
      'drawn: {{ randAlphaNum 20 }}',
      'given: {{ .Values.given | quote }}',
      'upper: {{ .Values.given | default "" | upper | quote }}',
    ];
    workspace = new Workspace().chart('shop', {
      'secret.yaml': manifest('Secret', '{{ .Release.Name }}', 'stringData', ...secret),
    });
    workspace.write({
      'prod.yaml': `given: ${REFERENCE}\n`,
      'plain/a.yaml': manifest('ConfigMap', 'a', 'data', 'a: b'),
      'plain/nested/b.yaml': manifest('ConfigMap', 'b', 'data', 'a: b'),
      'overlay/kustomization.yaml': 'namePrefix: own-\nconfigMapGenerator: [{ name: map }]\n',
    });
    git('init', '-q');
    git('remote', 'add', 'origin', 'git@git.example:red/apps');
    git('commit', '-qm', 'empty', '--allow-empty');
    git('tag', 'v1');
    git('branch', 'release-1');
    git('add', '.');
    git('commit', '-qm', 'all');
    git('branch', 'release-2');
    git('branch', '-M', 'work');
    git('branch', 'main', 'v1');
    workspace.write({ 'later.yaml': 'a: b\n' });
    git('add', '.');
    git('commit', '-qm', 'later');
    checkout = new Checkout(workspace.repo, { env: workspace.env, settings: { allowRemote: false } });
  });
  afterAll(() => {
    checkout[Symbol.dispose]();
    workspace.remove();
  });

  const render = (sources: object[], as: RenderOptions['as'] = 'native', from = checkout) => {
    const spec = {
      destination: { namespace: 'prod' },
      sources: sources.map((source) => ({ repoURL: REPO, ...source })),
    };
    return renderApplication({ metadata: { name: 'shop' }, spec }, from, { as });
  };
  const secretOf = async (...args: Parameters<typeof render>) =>
    secretValues(find((await render(...args)).objects, 'Secret', 'shop'));
  const helm = { valueFiles: ['$values/prod.yaml'], parameters: [{ name: 'purser.stable', value: 'true' }] };

  it('draws anew natively and holds still under Purser, with no store, state or change to the checkout', async () => {
    const sources = [{ path: 'shop', helm }, { ref: 'values' }];
    const [first, second] = [await secretOf(sources), await secretOf(sources)];
    expect([first.given, first.drawn === second.drawn]).toEqual([REFERENCE, false]);

    const stable = await secretOf(sources, 'purser');
    const plugin = { name: 'purser', parameters: [{ name: 'valueFiles', array: ['/prod.yaml'] }] };
    expect(await secretOf([{ path: 'shop', plugin }], 'purser')).toEqual(stable);
    expect(stable.given).toMatch(/^standin/);
    expect([git('status', '--porcelain', '--ignored'), readdirSync(workspace.env.HOME)]).toEqual(['', []]);
  });

  it('gives a native chart its values before Helm runs, and keeps it stable only if it or its project asks', async () => {
    const sources = [{ path: 'shop', helm: { valueFiles: ['/prod.yaml'] } }];
    const [first, second] = [await secretOf(sources, 'purser'), await secretOf(sources, 'purser')];
    expect(first.upper).toMatch(/^STANDIN/);
    expect(second.drawn).not.toBe(first.drawn);

    using stable = new Checkout(workspace.repo, { env: workspace.env, settings: { options: { stable: true } } });
    expect(await secretOf(sources, 'purser', stable)).toEqual(await secretOf(sources, 'purser', stable));
  });

  it('reads nested folders only where the renderer does', async () => {
    const count = async (source: object) => (await render([{ path: 'plain', ...source }])).objects.length;
    const sources = [{}, { directory: { recurse: true } }, { plugin: { name: 'argocd-vault-plugin' } }];
    expect(await Promise.all(sources.map(count))).toEqual([1, 2, 2]);
  });

  it('applies a kustomize block to a copy', async () => {
    const kustomize = { namePrefix: 'new-', commonLabels: { app: '$ARGOCD_APP_NAME' } };
    const { objects } = await render([{ path: 'overlay', kustomize }]);
    expect(objects[0].metadata).toEqual({ name: expect.stringMatching(/^new-map/), labels: { app: 'shop' } });
    expect(git('status', '--porcelain')).toBe('');
  });

  it.each([
    [{ repoURL: 'https://git.example/blue/apps.git', path: 'plain' }, 'not known to be the repository'],
    [{ repoURL: 'https://charts.example', chart: 'shop' }, 'asks to download https://charts.example'],
    [{ path: 'plain', targetRevision: 'v1' }, 'differs from the revision v1'],
    [{ path: 'plain', targetRevision: 'release-1' }, 'differs from the revision release-1'],
    [{ path: 'shop', targetRevision: 'release-2', helm: { valueFiles: ['/later.yaml'] } }, 'differs from the revision'],
    [{ path: 'plain', targetRevision: 'unfetched' }, 'does not have the revision unfetched'],
    [{ path: 'absent' }, 'no folder absent'],
    [{ path: 'plain', plugin: { name: 'tanka' } }, 'the plugin tanka'],
    [{ path: 'shop', helm: { valueFiles: ['ref+sops://values.yaml'] } }, 'no store is read'],
    [{ path: 'shop', helm: { valueFiles: ['https://git.example/a.yaml'] } }, 'none is fetched here'],
    [{ path: 'shop', helm, plugin: {} }, 'multiple application sources'],
  ])('does not check %j, and so not the Application', async (source, reason) => {
    const { notChecked, objects } = await render([{ path: 'plain' }, source]);
    expect([objects, notChecked[0].message]).toEqual([undefined, expect.stringContaining(reason)]);
  });

  it.each(['work', 'main', 'refs/heads/release-2'])('takes the working tree for %s', async (targetRevision) => {
    expect(await render([{ path: 'plain', targetRevision }])).toHaveProperty('objects');
  });

  it('downloads a chart where it may', async () => {
    execFileSync(tool('helm'), ['package', 'shop', '-d', workspace.base], { cwd: workspace.repo, env: workspace.env });
    const archive = readFileSync(join(workspace.base, 'shop-1.0.0.tgz'));
    const login = { username: 'red', password: 'secret' };
    const server = await serveChart({ name: 'shop', version: '1.0.0', archive, ...login });
    onTestFinished(() => server.stop());
    const url = `${server.url}/charts`;
    const settings = { helm: { repositories: [{ url, ...login }] } };
    using pulling = new Checkout(workspace.repo, { env: workspace.env, settings });
    const sources = [{ repoURL: url, chart: 'shop', targetRevision: '1.*', helm }, { ref: 'values' }];
    expect((await secretOf(sources, 'native', pulling)).given).toBe(REFERENCE);
  });
});
