import { PurserError } from '../../lib/errors/error.ts';
import { mapAt, mapStrings, mergeMaps, type Value, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import { isProjectName, PROJECT_PLACEHOLDER } from '../settings/contradictions.ts';
import type { Settings } from '../settings/schema.ts';

/** The settings as they apply to `project`: its overrides merged in, and `{project}` filled in. */
export function settingsFor(settings: Settings, project: string | undefined): Settings {
  if (project === undefined) return settings;
  if (!isProjectName(project)) {
    throw new PurserError('identity', 'the project name is not a valid Kubernetes name', 'Name an AppProject.');
  }
  const { projects: _others, ...own } = withOverrides(settings, project);
  return mapStrings(own as Value, (text) => text.replaceAll(PROJECT_PLACEHOLDER, project)) as Settings;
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

/** What all projects share, so that no override moves one project's protections. */
export const SHARED_SETTINGS = [
  ['projects'],
  ['state'],
  ['argocd'],
  ['gateway', 'plugin'],
  ['gateway', 'seal'],
  ['tenancy', 'mode'],
];

/** The settings with `projects.PROJECT` merged in. `loadSettings` has checked the result for every project. */
export function withOverrides(settings: Settings, project: string): Settings {
  const overrides = mapAt(settings as ValueMap, 'projects', project);
  const merged = mergeMaps(settings as ValueMap, overrides);
  // The keys of two login methods do not mix, so an override that names a method replaces the login whole.
  for (const [name, store] of Object.entries(mapAt(overrides, 'stores'))) {
    if (valueAt(store, 'auth', 'method')) mapAt(merged, 'stores', name).auth = mapAt(store, 'auth');
  }
  return merged;
}
