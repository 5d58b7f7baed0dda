import { mapAt, mergeMaps, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import type { Settings } from './schema.ts';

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
