import { PurserError } from '../../lib/errors/error.ts';
import { mapStrings, type Value, valueAt } from '../../lib/yaml/value.ts';
import { isProjectName, PROJECT_PLACEHOLDER } from '../settings/contradictions.ts';
import { withOverrides } from '../settings/overrides.ts';
import type { Settings, StoreSettings } from '../settings/schema.ts';

/** The settings that say who a store's caller is. One of them must differ by project. */
const CREDENTIALS = [
  ...['token', 'tokenFile', 'secretId', 'secretIdFile', 'password', 'passwordFile'].map((key) => ['auth', key]),
  ['ageKey'],
  ['ageKeyFile'],
  ['roleArn'],
];

/** The settings as they apply to `project`: its overrides merged in, and `{project}` filled in. */
export function settingsFor(settings: Settings, project: string | undefined): Settings {
  if (project === undefined) return settings;
  if (!isProjectName(project)) {
    throw new PurserError('identity', 'the project name is not a valid Kubernetes name', 'Name an AppProject.');
  }
  const { projects: _others, ...own } = withOverrides(settings, project);
  return mapStrings(own as Value, (text) => text.replaceAll(PROJECT_PLACEHOLDER, project)) as Settings;
}

/** In `projects` mode, a credential that all projects share would be a fall-back to Purser's own identity. */
export function refuseSharedCredentials(
  settings: Settings,
  project: string,
  storeName: string,
  store: StoreSettings,
): void {
  const shared = CREDENTIALS.find((path) => {
    if (valueAt(store as Value, ...path) === undefined) return false;
    const own = valueAt(settings as Value, 'projects', project, 'stores', storeName, ...path);
    return (
      own === undefined &&
      !String(valueAt(settings as Value, 'stores', storeName, ...path)).includes(PROJECT_PLACEHOLDER)
    );
  });
  if (!shared) return;
  throw new PurserError(
    'identity',
    `stores.${storeName}.${shared.join('.')} is the same for every project`,
    shared[0] === 'roleArn'
      ? `Put {project} in it, or set it under projects.${project}.`
      : `Put {project} in the file's path, set it under projects.${project}, or log in with the method kubernetes.`,
  );
}

export function missingProject(settings: Settings): PurserError {
  const account = serviceAccountOf(settings, 'PROJECT');
  return new PurserError(
    'identity',
    'tenancy.mode is projects, and no project is known',
    'Pass --project. Under Argo CD, use version 3.0 or later, which sets ARGOCD_APP_PROJECT_NAME. ' +
      `The project needs this account:\n${serviceAccountYaml(account)}`,
  );
}

export interface ServiceAccount {
  namespace: string;
  name: string;
}

export function serviceAccountOf(settings: Settings, project: string): ServiceAccount {
  const pattern = settings.tenancy?.serviceAccount ?? `${argoCdNamespace(settings)}/purser-${PROJECT_PLACEHOLDER}`;
  const [namespace = '', name = ''] = pattern.replaceAll(PROJECT_PLACEHOLDER, project).split('/');
  return { namespace, name };
}

export function serviceAccountYaml({ namespace, name }: ServiceAccount): string {
  const lines = ['apiVersion: v1', 'kind: ServiceAccount', 'metadata:', `  name: ${name}`, `  namespace: ${namespace}`];
  return lines.map((line) => `    ${line}`).join('\n');
}

export function argoCdNamespace(settings: Settings): string {
  return settings.argocd?.namespace ?? 'argocd';
}

/** The name under which Argo CD serves Purser's plugin. */
export function pluginName(settings: Settings | undefined): string {
  return settings?.gateway?.plugin ?? 'purser';
}

/** The account as a user of Kubernetes, and as the subject of its tokens. */
export function userNameOf({ namespace, name }: ServiceAccount): string {
  return `system:serviceaccount:${namespace}:${name}`;
}
