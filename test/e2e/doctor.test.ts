import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { Checkout } from '../../src/tools/repository/checkout.ts';
import { renderApplication } from '../../src/tools/repository/render.ts';
import { serveChart } from '../support/chart-repository.js';
import { application, cured, diagnosis, found, withSource } from '../support/doctor.js';
import { tool } from '../support/tools.js';
import { Workspace } from '../support/workspace.js';

const SECRET = `apiVersion: v1
kind: Secret
metadata: { name: {{ .Release.Name }}-hub }
stringData:
  user: admin
  hub.token: {{ randAlphaNum 20 }}
`;
const workload = (name: string, template: string) =>
  `apiVersion: apps/v1\nkind: Deployment\nmetadata: { name: ${name} }\nspec:\n  template: ${template}\n`;
const CHECKSUM = `{ metadata: { annotations: { checksum/secret: a{{ include "chart/templates/secret.yaml" . | sha256sum }} } } }`;
const STABLE = 'helm: { parameters: [{ name: purser.stable, value: "true" }] }';
const RULES = `ignoreDifferences:
- { kind: Secret, name: shop-hub, jsonPointers: [/data/hub.token] }
- { group: apps, kind: Deployment, jqPathExpressions: ['.spec.template.metadata.annotations["checksum/secret"]'] }
`;
const at = (path: string, rest = '', source = '') => withSource(source, rest).replace('path: chart', `path: ${path}`);

let workspace: Workspace;
let checkout: Checkout;

beforeAll(() => {
  workspace = new Workspace()
    .chart('chart', {
      'secret.yaml': SECRET,
      'hub.yaml': workload('hub', CHECKSUM),
      'proxy.yaml': workload('proxy', '{ spec: { containers: [{ envFrom: [{ secretRef: { name: shop-hub } }] }] } }'),
      'test.yaml':
        'apiVersion: v1\nkind: Pod\nmetadata: { name: t{{ randNumeric 9 }}, annotations: { helm.sh/hook: test } }',
    })
    .chart('clock', { 'web.yaml': workload('web', '{ metadata: { labels: { at: "{{ now | unixEpoch }}" } } }') })
    .chart('failing', { 'fail.yaml': '{{ fail (printf "%s %s" .Values.pin (b64enc .Values.pin)) }}' })
    .write({
      'plain/hub.yaml': workload('hub', '{ metadata: { annotations: { checksum/secret: abc } } }'),
      'plain/secret.yaml': 'apiVersion: v1\nkind: Secret\nmetadata: { name: shop-hub }\nstringData: { hub.token: a }',
      'plain/tls.yaml': 'apiVersion: v1\nkind: Secret\nmetadata: { name: shop-tls }',
      'plain/issuer.yaml': 'apiVersion: cert-manager.io/v1\nkind: Issuer\nmetadata: { name: ca }\nspec: { ca: {} }',
      'avp/secret.yaml': 'apiVersion: v1\nkind: Secret\nmetadata: { name: db }\nstringData: { pw: "<path:kv/db#pw>" }',
    });
  checkout = new Checkout(workspace.repo, { env: workspace.env, settings: { allowRemote: false } });
});
afterAll(() => {
  checkout?.[Symbol.dispose]();
  workspace?.remove();
});

describe.concurrent('a chart that drifts', () => {
  test('is reported with its fields and workloads, and purser.stable cures it', async () => {
    const { findings } = await diagnosis(at('chart'), { checkout });
    expect(findings).toMatchObject([{ id: 'chart-drifts', severity: 'error', line: 8 }]);
    expect(findings[0].details).toEqual([
      'Secret/shop-hub drifts at data["hub.token"]',
      'Deployment/hub drifts at spec.template.metadata.annotations["checksum/secret"]',
      'Deployment/hub will restart',
      'Deployment/proxy keeps the old value until it restarts',
    ]);
    expect(await cured(at('chart'), { checkout })).toContain('purser.stable');
  });

  test('is noticed if it only tells the time', async () => {
    expect(await found(at('clock'), { checkout })).toEqual(['8 chart-drifts']);
  });

  test('is still overwritten by a sync, unless that respects the rules', async () => {
    const severities = async (rest: string) =>
      (await diagnosis(at('chart', rest), { checkout })).findings.map(({ id, severity }) => `${severity} ${id}`);
    const notes = ['note ignore-unnecessary', 'note ignore-unnecessary'];
    const respecting = `${RULES}syncPolicy: { syncOptions: [RespectIgnoreDifferences=true] }`;
    expect(await Promise.all([RULES, respecting].map(severities))).toEqual([['warning chart-drifts', ...notes], notes]);
  });

  test('needs no rules once it is stable', async () => {
    expect(await found(at('chart', RULES, STABLE), { checkout })).toEqual([
      '13 ignore-unnecessary',
      '14 ignore-unnecessary',
    ]);
    expect(await cured(at('chart', RULES, STABLE), { checkout })).toContain('ignoreDifferences: []');
  });

  test('is no reason to ignore a whole Secret', async () => {
    const { findings } = await diagnosis(at('chart', RULES.replace('/data/hub.token', '/data')), { checkout });
    const { fix } = findings.find(({ id }) => id === 'ignore-hides-changes');
    expect(parse(fix.yaml)).toEqual({ jsonPointers: ['/data/hub.token'] });
  });
});

describe('a rule', () => {
  const withRule = (rule: string, path = 'plain', source = '') => at(path, `ignoreDifferences:\n- ${rule}`, source);
  const pointer = (text: string) => `{ group: apps, kind: Deployment, jsonPointers: [${text}] }`;

  test.each([
    ['{ kind: Secret, name: tls, jsonPointers: [/data/hub.token] }', 'ignore-wrong-name', 'name: shop-hub'],
    [
      '{ kind: Secret, namespace: hub, managedFieldsManagers: [a] }',
      'ignore-wrong-name',
      'Secret\n      namespace: shop',
    ],
    ['{ kind: Issuer, jsonPointers: [/spec/ca] }', 'ignore-wrong-group', 'group: cert-manager.io'],
    ['{ group: cert-manager.io, kind: issuer, jsonPointers: [/spec/ca] }', 'ignore-wrong-kind', 'kind: Issuer'],
    ['{ kind: Secret, jsonPointers: [/data/hub-token] }', 'ignore-bad-path', '/data/hub.token'],
    [pointer('/metadata/annotations/checksum~1secret'), 'ignore-bad-path', '/spec/template/metadata/annotations/c'],
    [pointer('/spec/template/metadata/annotations/checksum~1secrets'), 'ignore-bad-path', 'checksum~1secret\n'],
    [
      '{ kind: Secret, name: shop-hub, jsonPointers: [/data/password] }',
      'ignore-matches-nothing',
      'ignoreDifferences: []',
    ],
    ['{ group: batch, kind: Job, jsonPointers: [/spec/suspend] }', 'ignore-matches-nothing', 'ignoreDifferences: []'],
  ])('%s matches nothing, which takes a render to see', async (rule, id, cure) => {
    expect(await found(withRule(rule))).toEqual([]);
    expect(await found(withRule(rule), { checkout })).toEqual([`12 ${id}`]);
    expect(await cured(withRule(rule), { checkout })).toContain(cure);
  });

  test.each([
    pointer('/spec/replicas, /metadata/annotations/deployment.kubernetes.io~1revision'),
    '{ kind: Secret, name: shop-tls, namespace: shop, jsonPointers: [/data] }',
    `{ group: apps, kind: Deployment, jqPathExpressions: ['.spec.template.spec.containers[] | select(.name == "a")'] }`,
    '{ group: "*", kind: "*", managedFieldsManagers: [kube-controller-manager] }',
  ])('%s is for what the cluster adds', async (rule) => {
    expect(await found(withRule(rule), { checkout })).toEqual([]);
  });

  test('keeps a stored secret from rotating', async () => {
    const text = withRule('{ kind: Secret, jsonPointers: [/data/pw] }', 'avp', 'plugin: { name: purser }');
    expect(await found(text, { checkout })).toEqual(['13 ignore-hides-changes']);
  });

  test('is not judged by some of the sources', async () => {
    const sources = 'sources:\n- { repoURL: a, path: plain }\n- { repoURL: charts.example, chart: b }';
    const text = application(`${sources}\nignoreDifferences: [{ kind: Secret, name: b }]`);
    expect(await found(text, { checkout })).toEqual(['10 not-rendered']);
  });
});

test("references in the repository's files need a plugin that is named, or the gateway", async () => {
  const avp = `---
kind: ConfigManagementPlugin
metadata: { name: avp }
spec: { discover: { fileName: "*.yaml" }, generate: { command: [argocd-vault-plugin, generate, .] } }`;
  const [discovered] = (await diagnosis(at('avp') + avp, { checkout })).findings;
  expect(discovered).toMatchObject({
    id: 'plugin-by-discovery',
    severity: 'error',
    details: ['Secret/db has one at stringData.pw'],
  });
  expect(await cured(at('avp') + avp, { checkout })).toContain('plugin:\n      name: avp');

  const native = at('avp', '', 'directory: { recurse: true }') + avp;
  expect((await found(native, { checkout }))[0]).toBe('8 unresolved-reference');
  expect(await found(native, { checkout, hasGateway: true })).not.toContain('8 unresolved-reference');
});

test('the plugin to name is the one for what the folder holds', async () => {
  const plugin = (name: string, before: string) =>
    `---\nkind: ConfigManagementPlugin\nmetadata: { name: ${name} }\nspec:\n  discover: { fileName: a }\n  generate: { command: [bash, -o, pipefail, -c, "${before} argocd-vault-plugin generate -"] }\n`;
  const others = plugin('first', 'kustomize build . |') + plugin('second', 'helm template . |');
  const fixFor = async (plugins: string) => (await diagnosis(at('avp') + plugins, { checkout })).findings[0].fix.yaml;
  expect(await fixFor(others + plugin('third', 'cat *.yaml |'))).toContain('name: third');
  expect(await fixFor(others)).toContain('name: NAME-OF-THE-PLUGIN');
});

test.for([
  ['chart', 'helm: { valueFiles: [absent.yaml] }', 'error'],
  ['chart', 'helm: { valueFiles: [$absent/a.yaml] }', 'error'],
  ['failing', 'helm: { valuesObject: { pin: a } }', 'warning'],
])('a source that fails by its own fault is more than a note: %s %s', async ([path, source, severity]) => {
  const { findings } = await diagnosis(at(path, '', source), { checkout });
  expect(findings).toMatchObject([{ id: 'render-fails', severity }]);
});

test.for(['native', 'purser'] as const)('a refused value is not taken for the failing file: %s', async (as) => {
  const helm = {
    parameters: [
      { name: 'purser.stable', value: 'true' },
      { name: 'pin[hunter2hunter.txt]', value: 'a' },
    ],
  };
  const spec = { destination: { namespace: 'shop' }, source: { repoURL: 'a', path: 'failing', helm } };
  const { notChecked } = await renderApplication({ metadata: { name: 'shop' }, spec }, checkout, { as });
  expect(notChecked.map(({ message }) => message)).toEqual(['helm template fails']);
});

describe('the command', () => {
  test('exits with 1 for an error, reports as text or JSON, and quotes no value', async () => {
    workspace.write({
      'apps/shop.yaml': at('failing', '', 'helm: { valuesObject: { pin: hunter2, password: hunter2 } }'),
      'apps/README.md': 'Apps',
    });
    const text = await workspace.purser(['doctor', 'apps', '--repo', '.']);
    expect(text).toMatchObject({ status: 1, stderr: '' });
    expect(text.stdout).toContain('apps/shop.yaml:11: error[clear-credential]: Application/shop: password is');
    expect(text.stdout).toContain('helm template fails at failing/templates/fail.yaml:1');
    expect(text.stdout).toContain('Passed over 1 file that is not YAML.');

    const json = await workspace.purser([
      'doctor',
      'apps',
      '--repo',
      '.',
      '-o',
      'json',
      '--ignore',
      'clear-credential',
    ]);
    expect(json.status).toBe(0);
    expect(JSON.parse(json.stdout).summary).toMatchObject({ errors: 0, warnings: 1, silenced: 1, passedOver: 1 });
    expect(text.stdout + json.stdout).not.toMatch(/hunter2|aHVudGVy/);
  });

  test('downloads a chart from its repository, unless the settings forbid it', async () => {
    await workspace.run(tool('helm'), ['package', join(workspace.repo, 'chart'), '-d', workspace.base]);
    const archive = readFileSync(join(workspace.base, 'chart-1.0.0.tgz'));
    const login = { username: 'red', password: 'secret' };
    const server = await serveChart({ name: 'chart', version: '1.0.0', archive, ...login });
    onTestFinished(() => server.stop());
    const url = `${server.url}/charts`;
    const input = application(`source: { repoURL: "${url}", chart: chart, targetRevision: 1.0.0 }`);
    const idsWith = async (settings: object) => {
      workspace.write({ 'settings.yaml': JSON.stringify(settings) });
      const args = ['doctor', '-', '--repo', '.', '--config', 'settings.yaml', '-o', 'json'];
      return JSON.parse((await workspace.purser(args, { input })).stdout).findings.map(({ id }) => id);
    };
    expect(await idsWith({ helm: { repositories: [{ url, ...login }] } })).toEqual(['chart-drifts']);
    expect(await idsWith({ allowRemote: false })).toEqual(['not-rendered']);

    const { stdout } = await workspace.purser(['doctor', '-', '--repo', '.'], { input });
    expect(stdout).toContain('the chart chart cannot be downloaded');
    expect(stdout).not.toContain('Chart.lock');
  });

  test('reads the standard input, and refuses what it cannot do', async () => {
    expect((await workspace.purser(['doctor', '-'], { input: at('plain') })).stdout).toContain('1 application');
    expect(await workspace.failure(['doctor', '-'])).toContain('the standard input is empty');
    expect(await workspace.failure(['doctor', '--ignore', 'chart-drift'])).toContain('Did you mean "chart-drifts"?');
    expect(await workspace.failure(['doctor', 'absent'])).toContain('absent does not exist');
  });
});
