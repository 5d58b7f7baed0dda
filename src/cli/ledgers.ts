// How `status`, `rotate` and `state` find the state and an application in it.
import { userStateDirectory } from '../config/environment.ts';
import { PurserError } from '../errors/error.ts';
import { suggestNearest } from '../errors/nearest.ts';
import { openState } from '../state/open.ts';
import type { Owner, StateStore } from '../state/store.ts';
import { Tenant } from '../tenancy/tenant.ts';
import { usageError } from './command.ts';
import { personalSettings } from './settings.ts';
import { printNotices } from './streams.ts';

export const STATE_FLAGS = {
  config: { type: 'string' },
  'state-dir': { type: 'string' },
  project: { type: 'string' },
} as const;

export const STATE_FLAGS_HELP = `      --project NAME    The project, where several have an application of this name
      --config FILE     The settings file, which names the state (default: PURSER_CONFIG)
      --state-dir DIR   A state directory`;

/** Purser's own account, for a person at the command line. */
export async function operatorOf(flags: { config?: string; 'state-dir'?: string }): Promise<Tenant> {
  // Moving every ledger of a large installation takes longer than one render may.
  const settings = { ...(await personalSettings(flags)), timeoutSeconds: 600 };
  const folder = settings.state?.directory;
  if (flags['state-dir'] === undefined && folder === userStateDirectory(process.env))
    printNotices([`this is your own state, in ${folder}; for Argo CD's, pass its settings with --config`]);
  return new Tenant(settings, { caller: 'person', options: {} }, process.env);
}

export async function stateOf(flags: { config?: string; 'state-dir'?: string }): Promise<StateStore> {
  const operator = await operatorOf(flags);
  return openState(operator.settings, () => operator.ownClient());
}

/** The one application of this name that has a ledger. */
export async function findOwner(state: StateStore, application: string, project: string | undefined): Promise<Owner> {
  const exact = { project: project ?? 'default', application };
  if (project !== undefined && (await state.get({ kind: 'ledger', ...exact }))) return exact;

  const all = (await state.list('ledger')).filter((key) => project === undefined || key.project === project);
  const [owner, ...others] = all.filter((key) => key.application === application);
  if (others.length > 0)
    throw usageError(`several projects have an application ${application}; choose one with --project`);
  if (owner) return { project: owner.project, application };
  const next = `${suggestNearest(
    application,
    all.map((key) => key.application),
  )}Check --project, --config and --state-dir.`;
  throw new PurserError('absent', `nothing has been generated for the application ${application}`, next);
}
