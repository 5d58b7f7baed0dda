import type { StoreSettings } from '../access/settings/schema.ts';
import type { Store, StoreContext } from './store.ts';

/** Loads a store's code when a reference first names it. */
export async function openStore(settings: StoreSettings, context: StoreContext): Promise<Store> {
  switch (settings.type) {
    case 'vault':
    case 'openbao':
      return new (await import('./vault/index.ts')).VaultStore(settings, context);
    case 'sops':
      return new (await import('./sops/index.ts')).SopsStore(settings, context);
    case 'awssecrets':
      return new (await import('./aws/secrets-manager.ts')).SecretsManagerStore(settings, context);
    case 'awsssm':
      return new (await import('./aws/parameter-store.ts')).ParameterStore(settings, context);
    case 'kubernetes':
      return new (await import('./kubernetes/index.ts')).KubernetesStore(context);
  }
}

/** Throws if the address in the settings does not lead to a store that can serve. It needs no login, and reads no secret. */
export async function checkAddress(settings: StoreSettings, signal: AbortSignal): Promise<void> {
  if ('address' in settings) await (await import('./vault/health.ts')).checkVault(settings, signal);
  else if (settings.type === 'awssecrets' || settings.type === 'awsssm')
    await (await import('./aws/endpoints.ts')).checkEndpoints(settings, signal);
}
