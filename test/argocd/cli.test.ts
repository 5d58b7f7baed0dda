// The `argocd` command, through the real API server, with two clusters. Before the API server stores an Application it
// has it rendered, by a name without its namespace and without a word about the cluster.
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startArgoCd } from '../support/argocd.js';
import { registerCluster } from '../support/argocd-cluster.js';
import { chartYaml } from '../support/charts.js';
import { installChart } from '../support/install.js';
import { startKubernetes } from '../support/kubernetes.js';
import { ARGO_API, argoObject, secretOf } from '../support/projects.js';
import { eventually } from '../support/servers.js';
import { secretValues } from '../support/workspace.js';

const LOCAL = 'ref+k8s://v1/Secret/red/local/token?cluster=destination';

const FILES = {
  'shop/Chart.yaml': chartYaml('shop'),
  'shop/values.yaml': { edition: 'first', token: 'ref+vault://kv/red/shop#/token' },
  'shop/templates/secret.yaml': `apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  labels: { edition: {{ .Values.edition }} }
stringData:
  password: {{ randAlphaNum 16 | quote }}
  token: {{ quote .Values.token }}
`,
  'local/Chart.yaml': chartYaml('local'),
  'local/values.yaml': { token: LOCAL },
  'local/templates/secret.yaml': `apiVersion: v1
kind: Secret
metadata: { name: {{ .Release.Name }} }
stringData: { token: {{ quote .Values.token }} }
`,
  'plain/secret.json': secretOf({ token: LOCAL }, 'moved-files'),
};

const PLUGIN = ['--config-management-plugin=purser'];
const STABLE = ['--helm-set=purser.stable=true'];

describe('the argocd command', () => {
  let argo: Awaited<ReturnType<typeof startArgoCd>>;
  let edge: Awaited<ReturnType<typeof startKubernetes>>;
  let repoURL: string;

  async function app(...args: string[]): Promise<string> {
    const { status, stdout, stderr } = await argo.cli('admin', ['app', ...args]);
    expect(status, stderr).toBe(0);
    return stdout;
  }
  const creation = (name: string, path: string, ...flags: string[]) => [
    ...['create', name, `--repo=${repoURL}`, `--path=${path}`],
    ...['--project=red', '--dest-name=in-cluster', '--dest-namespace=red', ...flags],
  ];
  async function sync(name: string) {
    await argo.refresh(name);
    await app('sync', name);
    await argo.waitForSynced(name);
  }
  const atEdge = async (name: string) => secretValues(await edge.api('GET', `/api/v1/namespaces/red/secrets/${name}`));

  /** The ledgers of every application whose name ends in `name`, as PROJECT/APPLICATION. */
  async function ledgersOf(name: string): Promise<string[]> {
    const { items } = await argo.kubernetes.api('GET', '/api/v1/namespaces/purser-state/secrets');
    return items
      .filter(({ metadata }) => Object.values(metadata.labels).includes('ledger'))
      .map(({ metadata: { annotations } }) => `${annotations['purser/project']}/${annotations['purser/application']}`)
      .filter((owner) => owner.endsWith(name));
  }

  beforeAll(async () => {
    [edge, argo] = await Promise.all([
      startKubernetes(),
      startArgoCd({ gateway: true, apiServer: true, applicationNamespaces: ['team'] }),
    ]);
    const destinations = [{ server: '*', name: '*', namespace: '*' }];
    for (const project of ['red', 'blue']) await argo.addProject(project, { destinations, sourceNamespaces: ['team'] });
    await argo.vault.put('red/shop', { token: 'token-of-red' });

    registerCluster(argo.kubernetes, 'edge', edge);
    await edge.createNamespace('argocd');
    installChart(edge, { destination: { enabled: true }, projects: argo.chartValues.projects });
    const kubeconfig = readFileSync(edge.kubeconfigFor({ token: await edge.tokenOf('argocd', 'purser') }), 'utf8');
    argo.kubernetes.apply([secretOf({ 'edge.yaml': kubeconfig }, 'purser-files')], '-n', 'argocd');
    argo.configure({ clusters: [{ name: 'edge', server: edge.server, kubeconfig: '/etc/purser-files/edge.yaml' }] });
    await eventually(() => argo.logs().gateway.includes('the new settings are in force'), 'the new settings');

    argo.kubernetes.apply([secretOf({ token: 'token-of-the-hub' }, 'local')], '-n', 'red');
    edge.apply([secretOf({ token: 'token-of-the-edge' }, 'local')], '-n', 'red');
    ({ repoURL } = argo.commit('apps', FILES));
  });
  afterAll(async () => {
    await argo?.stop();
    await edge?.stop();
  });

  it.each([
    ['plugin', 'local', PLUGIN],
    ['chart', 'local', []],
    ['files', 'plain', []],
  ])("gives a moved application its new cluster's secret: %s", async (kind, path, flags) => {
    const name = `moved-${kind}`;
    await app(...creation(name, path, ...flags));
    await sync(name);
    expect(await argo.secret('red', name)).toEqual({ token: 'token-of-the-hub' });

    await app('set', name, '--dest-name=edge');
    await sync(name);
    expect(await atEdge(name)).toEqual({ token: 'token-of-the-edge' });
  });

  it.each([
    ['native', STABLE],
    ['plugin', PLUGIN],
    ['team/tenant-native', STABLE],
    ['team/tenant-plugin', PLUGIN],
  ])('creates, changes, compares, syncs and rolls back %s', async (name, flags) => {
    const release = name.replace('team/', '');
    const { repoURL: own } = argo.commit(release, FILES);
    const live = () => argo.kubernetes.api('GET', `/api/v1/namespaces/red/secrets/${release}`);
    await app(...creation(name, 'shop', `--repo=${own}`, ...flags));
    await sync(name);
    const values = secretValues(await live());
    expect(values).toEqual({ password: expect.stringMatching(/^\w{16}$/), token: 'token-of-red' });
    expect(await app('diff', name)).toBe('');

    const { revision } = argo.commit(release, {
      'shop/values.yaml': { ...FILES['shop/values.yaml'], edition: 'second' },
    });
    await app('set', name, `--revision=${revision}`);
    const difference = await app('diff', name, '--refresh', '--exit-code=false');
    expect(difference.match(/^[<>].*/gm)).toEqual(['<     edition: first', '>     edition: second']);
    await sync(name);
    expect((await live()).metadata.labels).toEqual({ edition: 'second' });

    await app('rollback', name, '0');
    expect((await live()).metadata.labels).toEqual({ edition: 'first' });
    expect(secretValues(await live())).toEqual(values);
    expect(await ledgersOf(release)).toEqual([`red/${name.replace('/', '_')}`]);
  });

  it('takes generated values along to another cluster', async () => {
    await app(...creation('traveller', 'shop', ...STABLE));
    await sync('traveller');
    await app('set', 'traveller', '--dest-name=edge');
    await sync('traveller');

    expect(await atEdge('traveller')).toEqual(await argo.secret('red', 'traveller'));
  });

  it('keeps apart two Applications of one name, in two namespaces and two clusters', async () => {
    await app(...creation('twin', 'shop', ...STABLE));
    await sync('twin');
    const before = await argo.secret('red', 'twin');
    await app(...creation('team/twin', 'shop', '--dest-name=edge', ...STABLE));
    await sync('team/twin');

    expect((await atEdge('twin')).password).not.toBe(before.password);
    expect((await argo.hardRefresh('twin')).status.sync.status).toBe('Synced');
  });

  it.each(['changeling', 'team/foundling'])('moves %s to another project, with its password', async (name) => {
    const release = name.replace('team/', '');
    await app(...creation(name, 'shop', '--dest-namespace=blue', '--project=blue', '--helm-set=token=none', ...STABLE));
    await sync(name);
    const { password } = await argo.secret('blue', release);
    argo.chartValues.projects.red.namespaces = ['red', 'blue'];
    installChart(argo.kubernetes, argo.chartValues);

    await app('set', name, '--project=red', '--helm-set=token=ref+vault://kv/red/shop#/token');
    await sync(name);
    expect(await argo.secret('blue', release)).toEqual({ password, token: 'token-of-red' });

    const { status, stderr } = await argo.cli('admin', ['app', 'set', name, '--project=blue']);
    expect(stderr).toContain('Vault denies reading kv/data/red/shop');
    expect(status).not.toBe(0);
  });

  it("starts an error with Purser's own sentence", async () => {
    const flags = ['--helm-set=token=ref+vault://kv/red/shop#/tokn'];
    const start = /^[^\n]*? desc = purser gateway: error\[absent\]/;
    const { stderr } = await argo.cli('admin', ['app', ...creation('mistyped', 'shop', ...flags)]);
    expect(stderr).toMatch(start);

    await app(...creation('mistyped', 'shop', '--validate=false', ...flags));
    const conditions = argo.conditionsOf(await argo.refresh('mistyped'));
    expect(conditions).toMatch(start);
    expect(conditions.match(/rpc error/g)).toHaveLength(1);
  });

  it('deploys the Applications of an ApplicationSet, each with values of its own', async () => {
    const set = argoObject('ApplicationSet', 'fleet', {
      generators: [
        {
          matrix: {
            generators: [
              { git: { repoURL, revision: 'main', directories: [{ path: 'shop' }] } },
              { list: { elements: [{ cluster: 'in-cluster' }, { cluster: 'edge' }] } },
            ],
          },
        },
      ],
      template: {
        metadata: { name: 'fleet-{{cluster}}' },
        spec: {
          project: 'red',
          destination: { name: '{{cluster}}', namespace: 'red' },
          source: {
            repoURL,
            path: '{{path}}',
            helm: {
              releaseName: 'fleet',
              valuesObject: { token: LOCAL },
              parameters: [{ name: 'purser.stable', value: 'true' }],
            },
          },
        },
      },
    });
    await argo.startApplicationSetController();
    await argo.kubernetes.api('POST', `${ARGO_API}/argocd/applicationsets`, set);
    for (const name of ['fleet-in-cluster', 'fleet-edge']) await sync(name);

    const [hub, far] = [await argo.secret('red', 'fleet'), await atEdge('fleet')];
    expect([hub.token, far.token]).toEqual(['token-of-the-hub', 'token-of-the-edge']);
    expect(hub.password).not.toBe(far.password);
  });

  it('has left no secret in Redis or a log, and has warned of no connection', () => {
    expect(argo.placesHolding(['token-of-red', 'token-of-the-hub', 'token-of-the-edge'])).toEqual([]);
    expect(argo.logs().gateway.match(/.*refused a connection.*/)?.[0]).toBeUndefined();
  });
});
