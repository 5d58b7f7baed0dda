// Asks Vault about a role, without logging in.

import { vaultFromEnvironment } from '../../../access/settings/environment.ts';
import type { VaultSettings } from '../../../access/settings/schema.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import { readSettingFile } from '../../../lib/files/read.ts';
import { deadline } from '../../../lib/time.ts';
import { mapAt, type ValueMap, valueAt } from '../../../lib/yaml/value.ts';
import { normalizePath, reasonOf, VaultApi } from '../../../stores/vault/api.ts';
import type { Scene } from './scene.ts';

const TIMEOUT_SECONDS = 15;
const IN_CLUSTER = /^[a-z0-9-]+$|\.svc(\.|$)/;
const UNKNOWN_ROLE = /invalid role name|role .* could not be found/;
export const HOW_TO_READ_ROLES =
  'Set VAULT_ADDR to this Vault, and VAULT_TOKEN to a token that may read its roles, or run `vault login`.';

/** The role, that there is none, or why it cannot be read. */
export type RoleAnswer = { role: ValueMap } | { isMissing: true } | { unread: string };

export async function askAboutRole(
  store: VaultSettings,
  mount: string,
  role: string,
  scene: Scene,
): Promise<RoleAnswer> {
  try {
    const { settings, token } = accessTo(store, scene);
    return await ask(new VaultApi(settings, deadline(TIMEOUT_SECONDS)), token, mount, role);
  } catch (error) {
    if (error instanceof PurserError) return { unread: error.message };
    throw error;
  }
}

async function ask(api: VaultApi, token: string | undefined, mount: string, role: string): Promise<RoleAnswer> {
  const response = token ? await api.send(`${mount}/role/${normalizePath(role)}`, { token }) : undefined;
  if (response?.status === 200) return { role: mapAt(response.json, 'data') };
  // A proxy's 404 page says nothing about the role.
  if (response?.status === 404 && valueAt(response.json, 'errors')) return { isMissing: true };

  const login = await tryLogin(api, mount, role);
  if (UNKNOWN_ROLE.test(login)) return { isMissing: true };
  const reading = response ? `Vault refuses your token (${reasonOf(response)})` : 'there is no token for this Vault';
  return { unread: `${reading}, and a trial login ${login}` };
}

/** How the login ends. Vault looks for the role before it reads the JWT. This text is none, so nothing is issued. */
async function tryLogin(api: VaultApi, mount: string, role: string): Promise<string> {
  try {
    const refusal = await api.send(`${mount}/login`, { json: { role, jwt: 'purser-doctor' } });
    const hint = refusal.status === 403 || refusal.status === 404 ? `, as it also is if ${mount} is not enabled` : '';
    return `is refused (${reasonOf(refusal)})${hint}`;
  } catch (error) {
    if (!(error instanceof PurserError && error.message.includes('HTTP 500'))) throw error;
    return `ends in HTTP 500, as it does if ${mount} is not configured`;
  }
}

/** The caller's token goes only to an address that the caller gave: in VAULT_ADDR, or in their own settings file. */
function accessTo(store: VaultSettings, { env, hasOwnSettings }: Scene): { settings: VaultSettings; token?: string } {
  const prefix = store.type === 'openbao' && (env.BAO_ADDR || env.BAO_TOKEN) ? 'BAO' : 'VAULT';
  const own = vaultFromEnvironment(env, prefix);
  const hasAddress = Boolean(env[`${prefix}_ADDR`] || env[`${prefix}_AGENT_ADDR`]);
  const { type, address, namespace, ca, serverName } = store;

  if (hasAddress && leadsTo(own.address, address)) {
    return { settings: { ...(hasOwnSettings && store), ...withoutUnset(own), namespace }, token: tokenOf(own) };
  }
  if (hasOwnSettings) return { settings: store, token: hasAddress ? undefined : tokenOf(own) };
  return { settings: { type, address, namespace, ca, serverName } };
}

/** A name that only pods can resolve stands for whatever the caller reaches Vault by, such as a forwarded port. */
function leadsTo(own: string, address: string): boolean {
  if (!URL.canParse(own) || !URL.canParse(address)) return false;
  const { origin, hostname } = new URL(address);
  return new URL(own).origin === origin || IN_CLUSTER.test(hostname);
}

function withoutUnset(settings: VaultSettings): VaultSettings {
  return Object.fromEntries(Object.entries(settings).filter(([, value]) => value)) as VaultSettings;
}

function tokenOf({ auth }: VaultSettings): string | undefined {
  if (auth?.method !== 'token') return undefined;
  return auth.token ?? (auth.tokenFile && readSettingFile(auth.tokenFile, "Vault's token file").toString().trim());
}
