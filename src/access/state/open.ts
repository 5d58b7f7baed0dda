import { PurserError } from '../../lib/errors/error.ts';
import type { KubernetesClient } from '../kubernetes/client.ts';
import type { Settings } from '../settings/schema.ts';
import { DirectoryState } from './directory.ts';
import { KubernetesState } from './kubernetes.ts';
import type { StateStore } from './store.ts';

/** `ownClient` is Purser's own account in the management cluster: no project may touch the state. */
export async function openState({ state }: Settings, ownClient: () => Promise<KubernetesClient>): Promise<StateStore> {
  if (state?.directory) return new DirectoryState(state.directory);
  if (state?.namespace) return new KubernetesState(await ownClient(), state.namespace);
  throw new PurserError(
    'settings',
    'generated values and the key for restarts must be stored, and the settings name no place for them',
    HOW_TO_ADD_STATE,
  );
}

export const HOW_TO_ADD_STATE = 'Add `state: { namespace: purser-state }` to the settings file.';

export function namesState({ state }: Settings): boolean {
  return Boolean(state?.namespace ?? state?.directory);
}
