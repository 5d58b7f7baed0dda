// Turns AVP's variables into Purser's settings.

import type { Settings } from '../../access/settings/schema.ts';
import { PurserError } from '../../lib/errors/error.ts';
import type { Environment } from '../../lib/process/run.ts';
import { settingsFromEnvironment } from '../../render/settings.ts';
import { DEFAULT_STORE_TYPE, STORE_TYPES, storeTypeNamed } from '../../stores/registry.ts';
import type { StoreType } from '../../stores/store.ts';
import { applicationVariables, mergeVariables } from './variables.ts';

export interface AvpContext {
  /** From AVP's config file or Secret. */
  stored: Environment;
  env: Environment;
  /** Purser's own settings file, if there is one. Its stores come first. */
  file: Settings | undefined;
  isUnderArgoCd: boolean;
  cachesTokens: boolean;
}

/** The settings for one run, and the variables that they came from. */
export function avpSettings({ stored, env, file, isUnderArgoCd, cachesTokens }: AvpContext): {
  settings: Settings;
  variables: Environment;
} {
  // Which variables an Application may set depends on the backend, which it may itself be allowed to choose.
  const type = backendNamed(mergeVariables(stored, env, applicationVariables(env, file)).AVP_TYPE?.trim());
  const fromApplication = applicationVariables(env, file, type);
  const variables = mergeVariables(stored, env, fromApplication);
  type.avp?.checkVariables?.(variables, env);

  // AVP reads one backend, so under Argo CD replacing it must not open the sidecar's other credentials to references.
  const base = file ?? (isUnderArgoCd ? { tenancy: { mode: 'single' as const } } : settingsFromEnvironment(variables));
  const name = file?.avp?.store ?? type.usualName ?? type.name;
  const isFromFile = file?.stores?.[name] !== undefined || file?.tenancy?.mode === 'projects';
  const described = isFromFile ? undefined : (type.avp?.settings ?? type.fromEnvironment)?.(variables);
  const store = described ? { ...described, type: type.name } : file?.stores?.[name];
  const adjusted = storeTypeNamed(store?.type)?.avp?.adjust?.(store, { variables: fromApplication, cachesTokens });
  const stores = { ...base.stores, ...(store && { [name]: { ...store, ...(adjusted ?? {}) } }) };
  return { settings: { ...base, stores, avp: { ...base.avp, store: name } }, variables };
}

function backendNamed(name: string | undefined): StoreType {
  const type = name ? STORE_TYPES.find(({ avp }) => avp?.name === name) : DEFAULT_STORE_TYPE;
  if (type) return type;
  const known = STORE_TYPES.flatMap(({ avp }) => avp?.name ?? []);
  const next = `Use one of ${known.join(', ')}, or keep AVP for this application.`;
  throw new PurserError('settings', `Purser has no backend for AVP_TYPE "${name}"`, next);
}
