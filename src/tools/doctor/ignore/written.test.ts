import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { cured, diagnosis, found, withSource } from '../../../../test/support/doctor.js';

const ANNOTATIONS = '/spec/template/metadata/annotations';
const DEPLOYMENT = { group: 'apps', kind: 'Deployment' };
const withRule = (rule: object, source = '') => withSource(source, `ignoreDifferences:\n- ${JSON.stringify(rule)}`);
const curedRule = async (rule: object) => parse(await cured(withRule(rule))).spec.ignoreDifferences[0];

it("finds each fault of a JupyterHub's rules, at its line", async () => {
  const text = withSource(
    '',
    `
    ignoreDifferences:
      - name: hub
        kind: Secret
        group: apps
        jsonPointers:
          - /data/hub.config.JupyterHub.cookie_secret
          - /data/hub~0config~0CryptKeeper~0keys
      - group: apps
        kind: Deployment
        jsonPointers:
          - ${ANNOTATIONS}/checksum/secret`,
  );
  expect(await found(text)).toEqual(['14 ignore-wrong-group', '17 ignore-bad-path', '21 ignore-bad-path']);
  expect(await cured(text)).toContain('- /data/hub.config.CryptKeeper.keys');
});

it.each([
  [{ kind: 'Deployment' }, DEPLOYMENT],
  [{ group: 'apps/v1', kind: 'Deployment' }, DEPLOYMENT],
  [{ group: 'apps', kind: 'deployments' }, DEPLOYMENT],
  [
    { group: 'v1', kind: 'Secret' },
    { group: '', kind: 'Secret' },
  ],
  [
    { group: 'core', kind: 'Service' },
    { group: '', kind: 'Service' },
  ],
  [
    { group: 'extensions', kind: 'Ingress' },
    { group: 'networking.k8s.io', kind: 'Ingress' },
  ],
  [
    { group: 'cert-manager.io/v1', kind: 'Certificate' },
    { group: 'cert-manager.io', kind: 'Certificate' },
  ],
  [{ kind: 'Secret', name: 'hub-*' }, { kind: 'Secret' }],
])('%j is meant as %j', async (rule, meant) => {
  expect(await curedRule(rule)).toEqual(meant);
});

it.each([
  ['Deployment', `${ANNOTATIONS}/checksum/secret`, `${ANNOTATIONS}/checksum~1secret`],
  ['Deployment', `${ANNOTATIONS}/checksum~0secret`, `${ANNOTATIONS}/checksum~1secret`],
  ['Deployment', `${ANNOTATIONS}/checksum\\/secret`, `${ANNOTATIONS}/checksum~1secret`],
  ['Deployment', '/metadata/labels/app~0kubernetes~0io/version', '/metadata/labels/app.kubernetes.io~1version'],
  ['Deployment', 'spec/replicas', '/spec/replicas'],
  ['Deployment', '.spec.replicas', '/spec/replicas'],
  ['Deployment', '/spec/replicas/', '/spec/replicas'],
  ['Secret', '/data/tls\\.crt', '/data/tls.crt'],
  ['Deployment', '/spec/template/spec/containers[0]/image', '/spec/template/spec/containers/0/image'],
  ['Secret', '/data/tls/crt', '/data/tls.crt'],
  ['Secret', '/stringData/password', '/data/password'],
])('in a %s, %s is meant as %s', async (kind, pointer, meant) => {
  expect((await curedRule({ group: '*', kind, jsonPointers: [pointer] })).jsonPointers).toEqual([meant]);
});

it('a wildcard needs jq, and a key with dots needs quotes there', async () => {
  const any = { group: '*', kind: '*' };
  expect(await curedRule({ ...any, jsonPointers: ['/webhooks/*/clientConfig/caBundle'] })).toEqual({
    ...any,
    jqPathExpressions: ['.webhooks[].clientConfig.caBundle'],
  });
  const { jqPathExpressions } = await curedRule({ kind: 'Secret', jqPathExpressions: ['.data.tls.crt'] });
  expect(jqPathExpressions).toEqual(['.data["tls.crt"]']);
});

it.each([
  ['.spec.template.metadata.annotations.checksum/secret', '.spec.template.metadata.annotations["checksum/secret"]'],
  ['.metadata.labels.app.kubernetes.io/version', '.metadata.labels["app.kubernetes.io/version"]'],
  ['.spec.items[].tls-key', '.spec.items[]["tls-key"]'],
])('jq takes %s for arithmetic', async (written, meant) => {
  expect((await curedRule({ ...DEPLOYMENT, jqPathExpressions: [written] })).jqPathExpressions).toEqual([meant]);
});

it.each([
  { ...DEPLOYMENT, jsonPointers: ['/spec/replicas', '/spec/template/spec/containers/0/image'] },
  { ...DEPLOYMENT, jqPathExpressions: ['.spec.template.spec.initContainers[] | select(.name == "a/b~0")'] },
  { ...DEPLOYMENT, jqPathExpressions: ['.spec.template.metadata.annotations."checksum/secret"'] },
  { group: '*', kind: '*', managedFieldsManagers: ['kube-controller-manager'] },
  { group: 'serving.knative.dev', kind: 'Service', jsonPointers: ['/spec/traffic'] },
  { group: 'example.com', kind: 'Thing', jsonPointers: ['/data/a/b', '/spec/labels/0/name', '/spec/a~0b'] },
  { kind: 'Secret', jsonPointers: ['/data/password', '/stringData/password'] },
  { group: '{{ .group }}', kind: 'Secret', name: '{{ .name }}', jsonPointers: ['{{ .pointer }}'] },
])('%j is in order', async (rule) => {
  expect(await found(withRule(rule))).toEqual([]);
});

it.each([
  { kind: 'Secret', jsonPointers: ['/data'] },
  { kind: 'ConfigMap', jqPathExpressions: ['.data[]'] },
  { ...DEPLOYMENT, jsonPointers: ['/spec/template'] },
  { ...DEPLOYMENT, jqPathExpressions: ['.spec.template.spec.containers[]'] },
])('%j hides real changes', async (rule) => {
  expect(await found(withRule(rule))).toEqual(['12 ignore-hides-changes']);
  expect(Object.values(await curedRule(rule)).at(-1)).toEqual([]);
});

it.each(['plugin: { name: purser }', 'helm: { parameters: [{ name: purser.stable, value: "true" }] }'])(
  'with %s, a rule for a password is probably unnecessary',
  async (source) => {
    const text = withRule({ kind: 'Secret', jsonPointers: ['/data/password'] }, source);
    expect((await diagnosis(text)).findings).toMatchObject([{ id: 'ignore-unnecessary', severity: 'note' }]);
    expect(await cured(text)).toContain('ignoreDifferences: []');
  },
);
