// Purser's settings, as its containers in the cluster are given them.

import type { Settings } from '../../../access/settings/schema.ts';
import { failuresOf } from '../../../lib/errors/error.ts';
import { parseSettings } from '../../../render/settings.ts';
import type { Container } from './container.ts';
import type { Installation } from './installation.ts';
import type { Notebook } from './notebook.ts';

const WHAT = "the projects' accounts and the state";
const CHART_HINT = "Purser's chart writes the file from its value `settings`.";

/** The settings of the first container that has usable ones. Every container's are checked. */
export async function installedSettings(installation: Installation, notebook: Notebook): Promise<Settings | undefined> {
  const helpers = installation.sidecars.filter(({ purser }) => purser === 'helper').map(({ container }) => container);
  let first: Settings | undefined;
  for (const container of [...installation.renderers, ...helpers]) {
    const settings = await notebook.attempt(WHAT, () => settingsOf(container, notebook));
    first ??= settings;
  }
  return first;
}

async function settingsOf(container: Container, notebook: Notebook): Promise<Settings | undefined> {
  const unusable = (message: string, next: string): undefined =>
    void notebook.note('settings-unusable', container.workload, { message, fix: { text: `${next} ${CHART_HINT}` } });

  const path = (await container.setting('--config', 'PURSER_CONFIG'))?.value;
  const file = path === undefined ? 'unknown' : await container.file(path);
  if (path === undefined || file === 'unknown') {
    const reason = `the container ${container.name} has no settings from a ConfigMap or a Secret`;
    return void notebook.notChecked(WHAT, reason, 'Pass a copy of the file with --config.', container.workload);
  }
  if (file === 'absent') {
    return unusable(`the volume at ${path} has no such file`, 'Create the ConfigMap, or correct the mount.');
  }
  try {
    const settings = parseSettings(file.content, path);
    if (settings.tenancy?.mode) return settings;
    return unusable(`${path} does not name tenancy.mode`, 'Add `tenancy: { mode: projects }`, or `single`.');
  } catch (error) {
    for (const { location, message, next } of failuresOf(error)) unusable([...location, message].join(': '), next);
    return undefined;
  }
}
