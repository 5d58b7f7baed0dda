// Whoever may see an Application may have any revision of it rendered. That must have no effect on what is deployed.
// The tests of each source follow one Application.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startArgoCd } from '../support/argocd.js';
import { chartYaml } from '../support/charts.js';
import { find, parseObjects, secretValues } from '../support/workspace.js';

const LOGINS = `{{- $database := randAlphaNum (int .Values.length) }}
{{- $admin := randAlphaNum (int .Values.length) }}
{{- $users := list }}
{{- range .Values.users }}{{ $users = append $users (randAlphaNum (int $.Values.length)) }}{{ end }}
apiVersion: v1
kind: Secret
metadata: { name: logins }
stringData:
  database-password: {{ quote $database }}
  database-url: postgres://shop:{{ $database }}@db.{{ .Values.host }}/shop
  admin-password: {{ quote $admin }}
  htpasswd: {{ htpasswd .Values.admin $admin | quote }}
  user-passwords: {{ join "," $users | quote }}
`;

const CONFIG = `apiVersion: v1
kind: Secret
metadata: { name: {{ .Values.configName }} }
stringData:
  shop.ini: |
    {{- range .Values.sections }}
    [{{ . }}]
    host = gateway.{{ $.Values.host }}
    password = {{ randAlphaNum (int $.Values.length) }}
    {{- end }}
`;

const TLS = `{{- $ca := genCA "shop-ca" 3650 }}
{{- $certificate := genSignedCert .Values.host nil (list .Values.host) (int .Values.days) $ca }}
apiVersion: v1
kind: Secret
metadata: { name: tls }
type: kubernetes.io/tls
data:
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
`;

const TOKENS = `apiVersion: v1
kind: Secret
metadata: { name: tokens }
stringData: {{ toJson .Values.tokens }}
`;

const WORKLOADS = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: { branch: {{ .Values.branch }} }
spec:
  selector: { matchLabels: { app: web } }
  template:
    metadata:
      labels: { app: web }
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum | quote }}
    spec:
      containers: [{ name: web, image: {{ quote .Values.image }} }]
---
apiVersion: batch/v1
kind: Job
metadata: { name: migrate-{{ randAlpha 6 | lower }} }
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{ name: migrate, image: {{ quote .Values.image }}, args: [{{ quote .Values.host }}] }]
`;

const VALUES = {
  branch: 'main',
  host: 'shop.example.com',
  image: 'registry.example/shop:1',
  length: 16,
  days: 365,
  admin: 'admin',
  users: ['ann', 'bob', 'cat'],
  configName: 'config',
  sections: ['smtp', 'database'],
  tokens: { api: 'ref+generated://api?length=64' },
};

const TEMPLATES = {
  'logins.yaml': LOGINS,
  'config.yaml': CONFIG,
  'tls.yaml': TLS,
  'tokens.yaml': TOKENS,
  'workloads.yaml': WORKLOADS,
};

/** A template that is `null` is removed. */
type Edit = { values?: object; templates?: Record<string, string | null> };

/** Unless it says otherwise, each branch also has a host name of its own, and so needs another certificate. */
const BRANCHES: Record<string, Edit> = {
  'swapped-sections': { values: { sections: ['database', 'smtp'], host: VALUES.host } },
  'other-host': {},
  'removed-section': { values: { sections: ['database'] } },
  'added-section': { values: { sections: ['cache', 'smtp', 'database'] } },
  'shorter-passwords': { values: { length: 4, host: VALUES.host } },
  'longer-passwords-and-new-user': { values: { length: 40, users: ['ann', 'bob', 'cat', 'gus'] } },
  'new-first-user': { values: { users: ['abe', 'ann', 'bob', 'cat'] } },
  'removed-user': { values: { users: ['ann', 'cat'] } },
  'other-admin': { values: { admin: 'root' } },
  'short-token': { values: { tokens: { api: 'ref+generated://api?length=4' } } },
  'new-short-token': { values: { tokens: { ...VALUES.tokens, later: 'ref+generated://later?length=4' } } },
  'other-token-in-same-key': { values: { tokens: { api: 'ref+generated://other?length=8&charset=hex' } } },
  'removed-tokens': { values: { tokens: {} }, templates: { 'tokens.yaml': null } },
  'removed-logins': { templates: { 'logins.yaml': null } },
  'removed-certificate': { templates: { 'tls.yaml': null } },
  'renamed-secret': { values: { configName: 'settings' } },
  'short-lived-certificate': { values: { days: 1, host: VALUES.host } },
  'other-authority': { templates: { 'tls.yaml': TLS.replace('shop-ca', 'draft-ca') } },
  'moved-template': { templates: { 'logins.yaml': null, 'accounts.yaml': LOGINS.replaceAll('AlphaNum', 'Numeric') } },
  'new-image': { values: { image: 'registry.example/shop:2' } },
};

function filesOf({ values, templates = {} }: Edit) {
  const placed = Object.entries(templates).map(([name, text]) => [`shop/templates/${name}`, text]);
  return { 'shop/prod.yaml': { ...VALUES, ...values }, ...Object.fromEntries(placed) };
}

const ACCOUNTS = {
  viewer: ['applications, get, red/*'],
  // `argocd app diff` also reads the Application's project.
  reviewer: ['applications, get, red/*', 'projects, get, red'],
};

const SOURCES = [
  {
    way: 'plugin',
    gateway: false,
    renderer: { plugin: { name: 'purser', parameters: [{ name: 'valueFiles', array: ['prod.yaml'] }] } },
  },
  {
    way: 'gateway',
    gateway: true,
    renderer: { helm: { valueFiles: ['prod.yaml'], parameters: [{ name: 'purser.stable', value: 'true' }] } },
  },
];

describe.each(SOURCES)('previews of other branches, through the $way', ({ gateway, renderer }) => {
  let argo: Awaited<ReturnType<typeof startArgoCd>>;
  let deployed: Awaited<ReturnType<typeof liveObjects>>;

  async function liveObjects() {
    const list = async (api: string, plural: string, contentOf: (object) => unknown) => {
      const { items } = await argo.kubernetes.api('GET', `${api}/namespaces/red/${plural}`);
      return Object.fromEntries(items.map((object) => [object.metadata.name, contentOf(object)]));
    };
    return {
      secrets: await list('/api/v1', 'secrets', secretValues),
      podTemplates: await list('/apis/apps/v1', 'deployments', ({ spec }) => spec.template),
      // A Job that is made again under the same name runs again.
      jobs: await list('/apis/batch/v1', 'jobs', ({ metadata }) => metadata.uid),
    };
  }

  beforeAll(async () => {
    argo = await startArgoCd({ gateway, apiServer: { accounts: ACCOUNTS } });
    await argo.addProject('red');
    const files = { 'shop/Chart.yaml': chartYaml('shop'), ...filesOf({ templates: TEMPLATES }) };
    const { repoURL } = argo.commit('shop', files);
    for (const [branch, { values, templates }] of Object.entries(BRANCHES)) {
      argo.branch('shop', branch, filesOf({ values: { branch, host: `${branch}.example.com`, ...values }, templates }));
    }
    const source = { repoURL, targetRevision: 'main', path: 'shop', ...renderer };
    await argo.createApplication('shop', { project: 'red', source });
    await argo.sync('shop');
    deployed = await liveObjects();
  });
  afterAll(() => argo?.stop());

  it('starts from generated values that are live', () => {
    const { logins, config, tls, tokens } = deployed.secrets;
    expect(logins).toEqual({
      'database-password': expect.stringMatching(/^\w{16}$/),
      'database-url': `postgres://shop:${logins['database-password']}@db.shop.example.com/shop`,
      'admin-password': expect.stringMatching(/^\w{16}$/),
      htpasswd: expect.stringMatching(/^admin:\$2a\$/),
      'user-passwords': expect.stringMatching(/^\w{16},\w{16},\w{16}$/),
    });
    expect(config['shop.ini'].match(/^password = \w{16}$/gm)).toHaveLength(2);
    expect(tls['tls.crt']).toContain('BEGIN CERTIFICATE');
    expect(tokens).toEqual({ api: expect.stringMatching(/^\w{64}$/) });
    expect(Object.keys(deployed.jobs)).toEqual([expect.stringMatching(/^migrate-[a-z]{6}$/)]);
  });

  it.each(Object.keys(ACCOUNTS))('does not let the %s sync', async (account) => {
    const { status, stderr } = await argo.cli(account, ['app', 'sync', 'shop', '--async']);
    expect(stderr).toContain('permission denied: applications, sync, red/shop');
    expect(status).not.toBe(0);
  });

  it('shows the viewer the manifests of twenty branches', async () => {
    expect(Object.keys(BRANCHES)).toHaveLength(20);
    for (const branch of Object.keys(BRANCHES)) {
      const { status, stdout, stderr } = await argo.cli('viewer', ['app', 'manifests', 'shop', `--revision=${branch}`]);
      // One branch that cannot be shown must not keep the others from being tried.
      expect.soft(status, `${branch}: ${stderr}`).toBe(0);
      expect.soft(find(parseObjects(stdout), 'Deployment')?.metadata.annotations.branch).toBe(branch);
    }
  });

  it.each(['swapped-sections', 'other-host'])('shows the reviewer how %s differs', async (branch) => {
    // Without the hard refresh, the answer would be the one that was cached for the viewer.
    const args = ['app', 'diff', 'shop', `--revision=${branch}`, '--hard-refresh', '--exit-code=false'];
    const { status, stdout, stderr } = await argo.cli('reviewer', args);
    expect(status, stderr).toBe(0);
    expect(stdout).toMatch(new RegExp(`^> +branch: ${branch}$`, 'm'));
  });

  it('is still Synced afterwards', async () => {
    const { status } = await argo.hardRefresh('shop');
    const outOfSync = status.resources.filter((each) => each.status !== 'Synced').map(({ name }) => name);
    expect([status.sync.status, outOfSync, status.conditions]).toEqual(['Synced', [], undefined]);
  });

  it('changes no live object at the next sync', async () => {
    await argo.sync('shop');
    expect(await liveObjects()).toEqual(deployed);
  });

  it('deploys a new value as it was merged, not as it was previewed', async () => {
    const before = await liveObjects();
    argo.commit(
      'shop',
      filesOf({ values: { tokens: { ...VALUES.tokens, later: 'ref+generated://later?length=64' } } }),
    );
    await argo.refresh('shop');
    await argo.sync('shop');

    const tokens = { ...before.secrets.tokens, later: expect.stringMatching(/^\w{64}$/) };
    expect(await liveObjects()).toEqual({ ...before, secrets: { ...before.secrets, tokens } });
  });
});
