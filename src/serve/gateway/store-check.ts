// A look at each store when the gateway starts, so that a wrong address shows in its log and not first in a sync.

import { settingsFor } from '../../access/projects/project.ts';
import { PROJECT_PLACEHOLDER } from '../../access/settings/contradictions.ts';
import type { Settings, StoreSettings } from '../../access/settings/schema.ts';
import { report } from '../../lib/errors/report.ts';
import { deadline } from '../../lib/time.ts';
import { storeTypeNamed } from '../../stores/registry.ts';
import { log } from '../monitoring.ts';

const CHECK_SECONDS = 10;

/** Only warns. The store may be down for a moment, and Applications without references do not need it at all. */
export async function reportUnreachableStores(settings: Settings): Promise<void> {
  const signal = deadline(Math.min(CHECK_SECONDS, settings.timeoutSeconds ?? CHECK_SECONDS));
  await Promise.all(
    distinctStores(settings).map(({ own, ...names }) =>
      storeTypeNamed(own.type)
        ?.checkAddress?.(own, signal)
        .catch((error) =>
          log('warning', 'a store cannot be used, so references to it will fail', {
            ...names,
            error: report(error).trimEnd(),
          }),
        ),
    ),
  );
}

function distinctStores(settings: Settings): { store: string; project?: string; own: StoreSettings }[] {
  const seen = new Set<string>();
  return [undefined, ...Object.keys(settings.projects ?? {})].flatMap((project) =>
    Object.entries(settingsFor(settings, project).stores ?? {}).flatMap(([store, own]) => {
      // Who logs in, and to which namespace, makes no difference to whether the store answers.
      const credentials = storeTypeNamed(own.type)?.credentials.map((key) => key.split('.')[0]) ?? [];
      const route = JSON.stringify(own, (key, value) =>
        [...credentials, 'namespace'].includes(key) ? undefined : value,
      );
      // What depends on the project can be checked only for those that the settings name.
      if (seen.has(route) || route.includes(PROJECT_PLACEHOLDER)) return [];
      seen.add(route);
      return [{ store, project, own }];
    }),
  );
}
