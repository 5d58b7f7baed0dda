// AVP's settings: from its config file or Secret, the environment, and the Application.

import { extname } from 'node:path';
import { parseEnv } from 'node:util';
import { pathOf, SECRETS } from '../../access/kubernetes/resources.ts';
import type { Settings } from '../../access/settings/schema.ts';
import { Failures, PurserError } from '../../lib/errors/error.ts';
import { readSettingFile } from '../../lib/files/read.ts';
import type { Environment } from '../../lib/process/run.ts';
import { parseYamlUntyped } from '../../lib/yaml/parse.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import { isMap, mapValues } from '../../lib/yaml/value.ts';
import type { RenderContext } from '../../render/context.ts';
import { secretContent } from '../../syntax/manifests/secret.ts';

const APPLICATION_PREFIX = 'ARGOCD_ENV_';
const GUARDED = /^(AVP_|VAULT_|BAO_|SOPS_|AWS_)/;
/** The SDK takes these only from the real environment, and without them would read as someone else. */
const AWS_IDENTITY = /^AWS_(ROLE_ARN|WEB_IDENTITY_TOKEN_FILE|SHARED_CREDENTIALS_FILE|CONFIG_FILE|CONTAINER_\w+)$/;

/** One set of variables. As in AVP, the environment outranks the file for `AVP_*`, and the reverse for the rest. */
export function mergeVariables(stored: Environment, env: Environment, fromApplication: Environment): Environment {
  const fromFile = Object.entries(stored)
    .map(([name, value]) => [name.toUpperCase(), value] as const)
    .filter(([name]) => GUARDED.test(name));
  const fromEnv = Object.entries(env).filter(([, value]) => value);
  const isAvp = ([name]: readonly [string, unknown]): boolean => name.startsWith('AVP_');
  return {
    ...Object.fromEntries([...fromFile.filter(isAvp), ...fromEnv, ...fromFile.filter((entry) => !isAvp(entry))]),
    ...fromApplication,
  };
}

/** Refuses an AWS identity that AVP's config or the Application asks for, and that the SDK would not see. */
export function checkAwsIdentity(variables: Environment, env: Environment): void {
  const unseen = Object.keys(variables).filter((name) => AWS_IDENTITY.test(name) && variables[name] !== env[name]);
  if (unseen.length === 0) return;
  const next = "Set it in the sidecar's environment, or give the store a roleArn in the settings file.";
  throw new PurserError('settings', `${unseen.join(', ')} cannot come from AVP's config or from plugin.env`, next);
}

/**
 * The settings in an Application's `plugin.env`. Any that the operator has not allowed is an error. Unless the
 * backend `isAws`, `AWS_*` variables are meant for something else.
 */
export function applicationVariables(env: Environment, settings: Settings | undefined, isAws: boolean): Environment {
  // In projects mode the namespace is part of the project's identity.
  const byDefault = settings?.tenancy?.mode === 'projects' ? ['AVP_KV_VERSION'] : ['VAULT_NAMESPACE', 'AVP_KV_VERSION'];
  if (isAws) byDefault.push('AWS_REGION');
  const allowed = settings?.avp?.allowEnv ?? env.PURSER_ALLOW_ENV?.split(/[\s,]+/).filter(Boolean) ?? byDefault;
  const given = Object.entries(env)
    .filter(([name, value]) => name.startsWith(APPLICATION_PREFIX) && value)
    .map(([name, value]) => [name.slice(APPLICATION_PREFIX.length).toUpperCase(), value] as const)
    .filter(([name]) => GUARDED.test(name) && (isAws || !name.startsWith('AWS_')));

  const refused = given.map(([name]) => name).filter((name) => !allowed.includes(name));
  if (refused.length === 0) return Object.fromEntries(given);
  throw new PurserError(
    'policy',
    `the Application's plugin.env may not set ${refused.join(', ')}; the allow-list is: ${allowed.join(', ') || '(empty)'}`,
    'Set it on the sidecar, or have the operator add it to avp.allowEnv in the settings file, or to PURSER_ALLOW_ENV.',
  );
}

/** YAML and JSON by their extension; anything else as `NAME=value` lines, which also covers flat TOML. */
export function readConfigFile(path: string): Environment {
  const failures = new Failures();
  const variables = failures.attempt(() => {
    const text = decodeFile(readSettingFile(path, '--config-path'));
    // Node's parser loses the setting after a line of spaces, and misreads an indented comment.
    if (!/^\.(ya?ml|json)$/i.test(extname(path))) return parseEnv(text.replace(/^[ \t]+(?=#|$)/gm, '')) as Environment;
    const root = parseYamlUntyped(text) ?? {};
    if (isMap(root)) return mapValues(root, (value) => (typeof value === 'string' ? value : ''));
    throw new PurserError('settings', 'the file is not a map of settings', 'Write lines such as `AVP_TYPE: vault`.');
  }, path);
  failures.throwIfAny();
  return variables ?? {};
}

export async function readConfigSecret(reference: string, context: RenderContext): Promise<Environment> {
  const [name = '', namespace = 'argocd'] = reference.split(':').reverse();
  const secret = await (await context.session.ownClient()).get(pathOf(SECRETS, namespace, name));
  if (secret) return mapValues(secretContent(secret), String);
  throw new PurserError('settings', `the Secret ${namespace}/${name} does not exist`, 'Correct --secret-name.');
}
