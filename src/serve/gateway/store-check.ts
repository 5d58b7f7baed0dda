// A look at each store when the gateway starts, so that a wrong address shows in its log and not first in a sync.

import { settingsFor } from '../../access/projects/project.ts';
import { PROJECT_PLACEHOLDER } from '../../access/settings/contradictions.ts';
import type { Settings } from '../../access/settings/schema.ts';
import { report } from '../../lib/errors/report.ts';
import { deadline } from '../../lib/time.ts';
import { storeTypeNamed } from '../../stores/registry.ts';
import { log } from '../monitoring.ts';

const CHECK_SECONDS = 10;
const WARNING = 'a store cannot be used, so references to it will fail';

/** Only warns. The store may be down for a moment, and Applications without references do not need it at all. */
export function reportUnreachableStores(settings: Settings): void {
  const signal = deadline(Math.min(CHECK_SECONDS, settings.timeoutSeconds ?? CHECK_SECONDS));
  const checked = new Set<string>();
  for (const project of [undefined, ...Object.keys(settings.projects ?? {})]) {
    for (const [store, own] of Object.entries(settingsFor(settings, project).stores ?? {})) {
      const type = storeTypeNamed(own.type);
      // Who logs in makes no difference to whether the store answers.
      const ignored = [...(type?.credentials ?? []), ...(type?.ignoredByCheck ?? [])].map((key) => key.split('.')[0]);
      const route = JSON.stringify(own, (key, value) => (ignored.includes(key) ? undefined : value));
      // What depends on the project can be checked only for those that the settings name.
      if (checked.has(route) || route.includes(PROJECT_PLACEHOLDER)) continue;
      checked.add(route);
      const warn = (error: unknown): void =>
        log('warning', WARNING, { store, project, error: report(error).trimEnd() });
      type?.checkAddress?.(own, signal).catch(warn);
    }
  }
}
