import type { Settings } from './schema.ts';

export const HOW_TO_ADD_STATE = 'Add `state: { namespace: purser-state }` to the settings file.';

export function namesState({ state }: Settings): boolean {
  return Boolean(state?.namespace ?? state?.directory);
}
