// Where each kind of command takes its settings from.

import { resolve } from 'node:path';
import { settingsFromEnvironment, userStateDirectory } from '../access/settings/environment.ts';
import type { Settings } from '../access/settings/schema.ts';
import { namesState } from '../access/settings/state.ts';
import { PurserError } from '../lib/errors/error.ts';

/** The settings file from `--config` or PURSER_CONFIG, if either names one. */
export async function settingsFile(flag: string | undefined): Promise<Settings | undefined> {
  const path = flag ?? process.env.PURSER_CONFIG;
  return path ? (await import('../access/settings/load.ts')).loadSettings(path) : undefined;
}

/** For commands that serve Argo CD, where a guess at the mode could hand every project one identity. */
export async function requiredSettings(flag: string | undefined): Promise<Settings> {
  const settings = await settingsFile(flag);
  if (settings?.tenancy?.mode) return settings;
  const next =
    'Point --config or PURSER_CONFIG at a file with `tenancy: { mode: projects }` or `tenancy: { mode: single }`.';
  throw new PurserError('settings', 'this command needs a settings file that names tenancy.mode', next);
}

/** For commands that a person runs: the usual variables and the user's own state stand in for what is not set. */
export async function personalSettings(flags: { config?: string; 'state-dir'?: string }): Promise<Settings> {
  return withState((await settingsFile(flags.config)) ?? settingsFromEnvironment(process.env), flags['state-dir']);
}

export function withState(settings: Settings, directory: string | undefined): Settings {
  if (directory !== undefined)
    return { ...settings, state: { namespace: settings.state?.namespace, directory: resolve(directory) } };
  return namesState(settings) ? settings : { ...settings, state: { directory: userStateDirectory(process.env) } };
}
