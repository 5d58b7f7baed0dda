import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startArgoCd } from '../support/argocd.js';

const PASSWORD = 'p@ss "word", $HOME: {{ yes }} \\ #1\nsecond line';

const SHOP = {
  'shop/Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.0.0\n',
  'shop/values.yaml': 'password: ""\n',
  'shop/prod.yaml': 'password: ref+vault://kv/red/shop#/password\n',
  'shop/templates/secret.yaml': `apiVersion: v1
kind: Secret
metadata: { name: {{ .Release.Name }} }
data:
  password: {{ .Values.password | b64enc }}
  length: {{ len .Values.password | toString | b64enc }}
`,
};

const PLAIN = {
  'plain/Chart.yaml': 'apiVersion: v2\nname: plain\nversion: 1.0.0\n',
  'plain/values.yaml': 'a: chart\nb: chart\nc: chart\nd: chart\nreplicas: 1\n',
  'plain/prod.yaml': 'b: file\nc: file\nd: file\nmode: 0644\n',
  'plain/crds/crd.yaml': `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: things.example.com }
spec: { group: example.com, scope: Namespaced, names: { kind: Thing, plural: things }, versions: [] }
`,
  'plain/templates/all.yaml': `apiVersion: v1
kind: ConfigMap
metadata: { name: {{ .Release.Name }} }
data:
  values: {{ toJson .Values | quote }}
  facts: {{ list .Release.Namespace .Capabilities.KubeVersion.Minor (.Capabilities.APIVersions.Has "argoproj.io/v1alpha1/Application") | toJson | quote }}
---
apiVersion: v1
kind: Secret
metadata:
  name: hook
  annotations: { helm.sh/hook: pre-install }
stringData: { enabled: "yes" }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec: { replicas: {{ .Values.replicas }}, paused: no }
`,
};

describe.each([
  { server: "Argo CD's plugin server", gateway: false },
  { server: 'the gateway', gateway: true },
])('the plugin under a real Argo CD, served by $server', ({ gateway }) => {
  let argo: Awaited<ReturnType<typeof startArgoCd>>;
  let shop: object;

  beforeAll(async () => {
    argo = await startArgoCd({ gateway });
    await argo.addProject('red');
    await argo.addProject('blue');
    await argo.vault.put('red/shop', { password: PASSWORD });
    const plugin = { name: 'purser', parameters: [{ name: 'valueFiles', array: ['prod.yaml'] }] };
    shop = { repoURL: argo.commit('shop', SHOP).repoURL, path: 'shop', plugin };
  });
  afterAll(() => argo?.stop());

  it('syncs a chart whose values refer to Vault', async () => {
    await argo.createApplication('shop', { project: 'red', source: shop });
    await argo.sync('shop');

    expect(await argo.secret('red', 'shop')).toEqual({ password: PASSWORD, length: `${PASSWORD.length}` });
    // Argo CD caches what any plugin prints, and only the gateway seals it. That also shows that the search can find a value.
    expect(argo.placesHolding([PASSWORD])).toEqual(gateway ? [] : [expect.stringMatching(/^mfst\|/)]);
  });

  it("refuses a project another's secret", async () => {
    await argo.createApplication('other-shop', { project: 'blue', source: shop });

    expect(argo.conditionsOf(await argo.refresh('other-shop'))).toContain('Vault denies reading kv/data/red/shop');
    expect((await argo.trySync('other-shop')).phase).toBe('Error');
    expect(await argo.secret('blue', 'other-shop')).toBeUndefined();
  });

  it('prunes nothing when the render fails', async () => {
    const { repoURL } = argo.commit('fragile', SHOP);
    await argo.createApplication('fragile', { project: 'red', source: { ...shop, repoURL } });
    await argo.sync('fragile');
    const { revision } = argo.commit('fragile', { 'shop/prod.yaml': 'password: ref+vault://kv/red/shop#/pasword\n' });

    expect(argo.conditionsOf(await argo.hardRefresh('fragile'))).toContain('Did you mean "password"?');
    expect((await argo.trySync('fragile', { revision, prune: true })).phase).toBe('Error');
    expect((await argo.secret('red', 'fragile')).password).toBe(PASSWORD);
  });

  // The objects are read from Argo CD's cache, where the gateway leaves none.
  it.skipIf(gateway)("gives the native source's objects for a chart without references", async () => {
    const source = { repoURL: argo.commit('plain', PLAIN).repoURL, path: 'plain' };
    const values = 'c: inline\nd: inline\n';
    const parameters = { d: '$ARGOCD_APP_NAME', replicas: '3' };
    /** What the repo-server answered, as it has cached it. */
    const rendered = async (changes: object) => {
      argo.redis.flush();
      await argo.createApplication('plain', { project: 'red', source: { ...source, ...changes } });
      await argo.refresh('plain');
      await argo.deleteApplication('plain');
      const [, entry] = Object.entries(argo.redis.dump()).find(([key]) => /^mfst\|.*\|plain\|/.test(key));
      const { sourceType, manifests } = JSON.parse(entry).manifestResponse;
      return { sourceType, objects: manifests.map((text: string) => JSON.parse(text)) };
    };

    const native = await rendered({
      helm: {
        valueFiles: ['prod.yaml'],
        values,
        parameters: Object.entries(parameters).map(([name, value]) => ({ name, value })),
      },
    });
    const plugin = await rendered({
      plugin: {
        name: 'purser',
        parameters: [
          { name: 'valueFiles', array: ['prod.yaml'] },
          { name: 'values', string: values },
          { name: 'parameters', map: parameters },
        ],
      },
    });

    expect([native.sourceType, plugin.sourceType]).toEqual(['Helm', 'Plugin']);
    expect(native.objects).toHaveLength(4);
    expect(plugin.objects).toEqual(native.objects);
  });
});
