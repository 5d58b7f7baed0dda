// Settings for a run without a settings file, from the variables that each store's own tools read.

import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import type { Environment } from '../../lib/process/run.ts';
import { isTrue } from '../../syntax/go-boolean.ts';
import type { AwsSettings, Settings, SopsSettings, VaultSettings } from './schema.ts';

export function settingsFromEnvironment(env: Environment): Settings {
  const hasAddress = (prefix: string): boolean => Boolean(env[`${prefix}_ADDR`] || env[`${prefix}_AGENT_ADDR`]);
  return {
    tenancy: { mode: 'single' },
    stores: {
      ...(hasAddress('VAULT') && { vault: vaultFromEnvironment(env) }),
      ...(hasAddress('BAO') && { openbao: vaultFromEnvironment(env, 'BAO') }),
      sops: sopsFromEnvironment(env),
      k8s: { type: 'kubernetes' },
      awssecrets: awsFromEnvironment(env, 'awssecrets'),
      awsssm: awsFromEnvironment(env, 'awsssm'),
    },
  };
}

export function vaultFromEnvironment(env: Environment, prefix = 'VAULT'): VaultSettings {
  const read = (name: string): string | undefined => env[`${prefix}_${name}`] || undefined;
  const token = read('TOKEN');
  const tokenFile = read('TOKEN_FILE') ?? existing(join(homeOf(env), '.vault-token'));
  return {
    type: 'vault',
    address: read('AGENT_ADDR') ?? read('ADDR') ?? 'https://127.0.0.1:8200',
    namespace: read('NAMESPACE'),
    auth: token ? { method: 'token', token } : tokenFile ? { method: 'token', tokenFile } : undefined,
    caFile: read('CACERT'),
    caDirectory: read('CAPATH'),
    ca: read('CACERT_BYTES'),
    clientCertFile: read('CLIENT_CERT'),
    clientKeyFile: read('CLIENT_KEY'),
    serverName: read('TLS_SERVER_NAME'),
    insecureSkipVerify: isTrue(read('SKIP_VERIFY')),
    proxy: read('PROXY_ADDR') ?? read('HTTP_PROXY'),
  };
}

export function sopsFromEnvironment(env: Environment): SopsSettings {
  const usualFile = join(env.XDG_CONFIG_HOME || join(homeOf(env), '.config'), 'sops/age/keys.txt');
  return {
    type: 'sops',
    ageKey: env.SOPS_AGE_KEY || undefined,
    ageKeyFile: env.SOPS_AGE_KEY_FILE || existing(usualFile),
  };
}

/** Credentials are left to the SDK, which knows every place where they can be. */
export function awsFromEnvironment(env: Environment, type: AwsSettings['type']): AwsSettings {
  const endpoint = (service: string): string | undefined =>
    env[`AWS_ENDPOINT_URL_${service}`] || env.AWS_ENDPOINT_URL || undefined;
  return {
    type,
    region: env.AWS_REGION || env.AWS_DEFAULT_REGION || undefined,
    endpoint: endpoint(type === 'awsssm' ? 'SSM' : 'SECRETS_MANAGER'),
    stsEndpoint: endpoint('STS'),
    caFile: env.AWS_CA_BUNDLE || undefined,
  };
}

export function userStateDirectory(env: Environment): string {
  return join(env.XDG_STATE_HOME || join(homeOf(env), '.local/state'), 'purser');
}

export function homeOf(env: Environment): string {
  return env.HOME || homedir();
}

function existing(path: string): string | undefined {
  return existsSync(path) ? path : undefined;
}
