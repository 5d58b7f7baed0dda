import type { StoreSettings } from '../config/schema.ts';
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
      return new (await import('./awssecrets/index.ts')).SecretsManagerStore(settings, context);
    case 'awsssm':
      return new (await import('./awsssm/index.ts')).ParameterStore(settings, context);
    case 'kubernetes':
      return new (await import('./kubernetes/index.ts')).KubernetesStore(context);
  }
}
