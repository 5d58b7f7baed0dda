import type { VaultSettings } from '../../access/settings/schema.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { valueAt } from '../../lib/yaml/value.ts';
import { VaultApi } from './api.ts';

/** Throws unless an unsealed Vault answers at the address. */
export async function checkVault(settings: VaultSettings, signal: AbortSignal): Promise<void> {
  const { status, json } = await new VaultApi({ ...settings, namespace: undefined }, signal).send(
    'sys/seal-status',
    {},
  );
  const isSealed = valueAt(json, 'sealed');
  const { origin } = new URL(settings.address);
  if (isSealed === true) throw new PurserError('unavailable', `Vault at ${origin} is sealed`, 'Unseal it.');
  // A Vault Proxy or a managed Vault may keep this path to itself, and then refuses in Vault's words.
  if (isSealed === false || (status === 403 && Array.isArray(valueAt(json, 'errors')))) return;
  const message = `${origin} does not answer as Vault does (HTTP ${status})`;
  throw new PurserError('settings', message, "Correct the store's address: its scheme, its port and any path.");
}
