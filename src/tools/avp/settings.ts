// Turns AVP's variables into Purser's settings.
import {
  awsFromEnvironment,
  settingsFromEnvironment,
  sopsFromEnvironment,
  vaultFromEnvironment,
} from '../../access/settings/environment.ts';
import type { AwsSettings, Settings, StoreSettings, VaultAuth } from '../../access/settings/schema.ts';
import { PurserError } from '../../lib/errors/error.ts';
import type { Environment } from '../../lib/process/run.ts';

/** AVP's backends that Purser has, with the name and the type of the store that serves each. */
export const BACKENDS = new Map([
  ['vault', { name: 'vault', type: 'vault' }],
  ['sops', { name: 'sops', type: 'sops' }],
  ['kubernetessecret', { name: 'k8s', type: 'kubernetes' }],
  ['awssecretsmanager', { name: 'awssecrets', type: 'awssecrets' }],
]);

const AVP_DEFAULT_REGION = 'us-east-2';

export interface AvpContext {
  variables: Environment;
  fromApplication: Environment;
  /** Purser's own settings file, if there is one. Its stores come first. */
  file: Settings | undefined;
  isUnderArgoCd: boolean;
  cachesTokens: boolean;
}

export function avpSettings({ variables, fromApplication, file, isUnderArgoCd, cachesTokens }: AvpContext): Settings {
  const backendName = variables.AVP_TYPE?.trim();
  const backend = BACKENDS.get(backendName || 'vault');
  if (!backend) {
    const message = `Purser has no backend for AVP_TYPE "${backendName}"`;
    throw new PurserError(
      'settings',
      message,
      `Use one of ${[...BACKENDS.keys()].join(', ')}, or keep AVP for this application.`,
    );
  }

  // AVP reads one backend, so under Argo CD replacing it must not open the sidecar's other credentials to references.
  const base = file ?? (isUnderArgoCd ? { tenancy: { mode: 'single' as const } } : settingsFromEnvironment(variables));
  const name = file?.avp?.store ?? backend.name;
  const isFromFile = file?.stores?.[name] !== undefined || file?.tenancy?.mode === 'projects';
  let store = isFromFile ? file?.stores?.[name] : storeOf(backend.type, variables);
  if (store?.type === 'vault' || store?.type === 'openbao') {
    store = {
      ...store,
      namespace: fromApplication.VAULT_NAMESPACE ?? store.namespace,
      tokenCache: cachesTokens && store.tokenCache,
    };
  }
  if (store?.type === 'awssecrets') store = { ...store, region: fromApplication.AWS_REGION ?? store.region };
  return { ...base, stores: { ...base.stores, ...(store && { [name]: store }) }, avp: { ...base.avp, store: name } };
}

function storeOf(type: string, variables: Environment): StoreSettings | undefined {
  if (type === 'sops') return sopsFromEnvironment(variables);
  if (type === 'kubernetes') return { type };
  if (type === 'awssecrets') return secretsManagerOf(variables);
  if (!variables.AVP_TYPE && !variables.VAULT_ADDR && !variables.VAULT_AGENT_ADDR) return undefined;
  const store = vaultFromEnvironment(variables);
  return { ...store, auth: loginOf(variables) ?? store.auth };
}

/** The SDK sees only the real environment, so what came from AVP's config file or Secret is handed to it. */
function secretsManagerOf(variables: Environment): AwsSettings {
  return {
    ...awsFromEnvironment(variables, 'awssecrets'),
    region: variables.AWS_REGION || AVP_DEFAULT_REGION,
    profile: variables.AWS_PROFILE || undefined,
    accessKeyId: variables.AWS_ACCESS_KEY_ID || undefined,
    secretAccessKey: variables.AWS_SECRET_ACCESS_KEY || undefined,
    sessionToken: variables.AWS_SESSION_TOKEN || undefined,
  };
}

function loginOf(variables: Environment): VaultAuth | undefined {
  const method = variables.AVP_AUTH_TYPE?.trim() || 'token';
  const mount = variables.AVP_MOUNT_PATH || undefined;
  const need = (name: string): string => {
    const value = variables[name];
    if (value) return value;
    throw new PurserError(
      'settings',
      `AVP_AUTH_TYPE ${method} needs ${name}`,
      `Set ${name} on the sidecar, or in AVP's config.`,
    );
  };
  switch (method) {
    case 'token':
      return undefined;
    case 'approle':
      return { method, mount, roleId: need('AVP_ROLE_ID'), secretId: need('AVP_SECRET_ID') };
    case 'k8s':
      return {
        method: 'kubernetes',
        mount: variables.AVP_K8S_MOUNT_PATH || mount,
        role: need('AVP_K8S_ROLE'),
        tokenFile: variables.AVP_K8S_TOKEN_PATH || undefined,
      };
    case 'github':
      return { method, mount, token: need('AVP_GITHUB_TOKEN') };
    case 'userpass':
      return { method, mount, username: need('AVP_USERNAME'), password: need('AVP_PASSWORD') };
    default:
      throw new PurserError(
        'settings',
        `unknown AVP_AUTH_TYPE "${method}"`,
        'Use token, approle, k8s, github or userpass.',
      );
  }
}
