// Small templates, and the environment in which Argo CD runs a plugin.
import { join } from 'node:path';
import { find, secretValues } from './workspace.js';

/** A template that puts all values into the Secret `NAME`, as JSON. */
export const DUMP = `apiVersion: v1
kind: Secret
metadata:
  name: {{ .Chart.Name }}
data:
  values: {{ toJson .Values | b64enc }}
`;

/** The values that a chart with `DUMP` saw. */
export function dumped(objects, name) {
  return JSON.parse(secretValues(find(objects, 'Secret', name)).values);
}

/** An object with one section, whose lines are given as they are to stand in the template. */
export function manifest(kind, name, section, ...lines) {
  return `apiVersion: v1\nkind: ${kind}\nmetadata:\n  name: ${name}\n${section}:\n${lines.map((line) => `  ${line}\n`).join('')}`;
}

export function chartYaml(name, more = {}) {
  return JSON.stringify({ apiVersion: 'v2', name, version: '1.0.0', ...more });
}

/** Writes a settings file beside the repository, and returns the variable that names it. */
export function withSettings(workspace, settings) {
  const state = { directory: join(workspace.base, 'state') };
  workspace.write({ '../settings.json': { tenancy: { mode: 'single' }, state, ...settings } });
  return { PURSER_CONFIG: join(workspace.base, 'settings.json') };
}

/** Options for `workspace.purser(['plugin', 'generate'], …)`, for the application in `path`. */
export function asArgoCd(workspace, path, parameters = {}, { settings, env } = {}) {
  const entries = Object.entries(parameters).map(([name, value]) => {
    if (Array.isArray(value)) return { name, array: value };
    return typeof value === 'object' ? { name, map: value } : { name, string: String(value) };
  });
  return {
    cwd: path,
    env: {
      ...withSettings(workspace, settings),
      ARGOCD_APP_NAME: 'team_shop',
      ARGOCD_APP_NAMESPACE: 'prod',
      ARGOCD_APP_PROJECT_NAME: 'red',
      ARGOCD_APP_REVISION: '0123456789abcdef0123456789abcdef01234567',
      ARGOCD_APP_REVISION_SHORT: '0123456',
      ARGOCD_APP_SOURCE_PATH: path,
      ARGOCD_APP_PARAMETERS: JSON.stringify(entries.length > 0 ? entries : null),
      KUBE_VERSION: '1.33.1',
      KUBE_API_VERSIONS: 'v1,apps/v1,monitoring.coreos.com/v1',
      ...env,
    },
  };
}

/** A chart whose output shows the effect of each field of a `helm:` block. */
export const FACTS_CHART = {
  'Chart.yaml': chartYaml('facts'),
  'values.yaml': 'order: chart\nfromChart: 1\n',
  'values.schema.json': { properties: { port: { type: 'integer' } } },
  'own.yaml': 'order: own\nfromOwn: true\n',
  'crds/crd.yaml': {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'a.b' },
  },
  'templates/values.yaml': DUMP,
  'templates/test.yaml': manifest('ConfigMap', 'test\n  annotations: { helm.sh/hook: test }', 'data', 'a: b'),
  'templates/facts.yaml': manifest(
    'ConfigMap',
    '{{ .Release.Name }}',
    'data',
    'namespace: {{ .Release.Namespace }}',
    'version: {{ .Capabilities.KubeVersion.Version }}',
    'hasApi: {{ .Capabilities.APIVersions.Has "example.com/v1" | quote }}',
  ),
};
