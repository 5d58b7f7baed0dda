// What the flags ask for, checked before anything is contacted.

import { X509Certificate } from 'node:crypto';
import { PurserError } from '../../lib/errors/error.ts';
import { readSettingFile } from '../../lib/files/read.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import { parseAddress } from './discovery/address.ts';
import { COMPONENT_FLAGS, type Flags, type Valued } from './flags.ts';
import { isUuid } from './names.ts';
import { type Access, COMPONENTS, type Goal, type TokenSource } from './options.ts';
import { SEE_HELP } from './other-flags.ts';

const IN_CLUSTER_HOST = 'https://kubernetes.default.svc';
const LABEL = /^[a-z\d]([a-z\d-]{0,98}[a-z\d])?$/;

export function goalOf({ switches, values }: Flags): Omit<Goal, 'namespace'> {
  const { 'resource-prefix': prefix, 'k8s-namespace': namespace } = values;
  if (!prefix) throw wrongUse('-resource-prefix is required');
  if (!prefix.split('.').every((label) => LABEL.test(label))) {
    throw wrongUse('-resource-prefix may hold only a-z, 0-9, and inner dashes and dots');
  }
  if (prefix.includes('.') && switches['create-inject-auth-method']) {
    throw wrongUse('-resource-prefix has a dot, which Consul refuses in the name of an auth method');
  }
  if (namespace && !LABEL.test(namespace)) throw wrongUse('-k8s-namespace may hold only a-z, 0-9 and inner dashes');
  return {
    prefix,
    components: COMPONENTS.filter((component) => switches[COMPONENT_FLAGS[component]] ?? component === 'client'),
    allowDns: switches['allow-dns'] ?? false,
    isSecondary: tokenSource(values, 'acl-replication-token') !== undefined,
    authMethod: switches['create-inject-auth-method'] ? authMethodOf(values) : undefined,
  };
}

/** The flags that describe an auth method, if none is asked for. */
export function idleFlagsOf({ switches, values }: Flags): Valued[] {
  const flags = ['inject-auth-method-host', 'inject-auth-method-ca-cert', 'acl-binding-rule-selector'] as const;
  return switches['create-inject-auth-method'] ? [] : flags.filter((flag) => values[flag]);
}

export function accessOf({ switches, values }: Flags): Access {
  const isHttps = switches['use-https'] ?? false;
  // Whoever names a CA does not expect the management token to travel in the clear.
  if (!isHttps && (values['consul-ca-cert'] || values['consul-tls-server-name'])) {
    throw wrongUse('-consul-ca-cert and -consul-tls-server-name need -use-https');
  }
  return { isHttps, ca: certificates(values, 'consul-ca-cert'), serverName: values['consul-tls-server-name'] };
}

export function serverPortOf({ values: { 'server-port': port } }: Flags): number | undefined {
  if (port === undefined) return undefined;
  if (/^[1-9]\d{0,4}$/.test(port) && Number(port) <= 65_535) return Number(port);
  throw wrongUse('-server-port must be a number from 1 to 65535');
}

/** The job works with the first. With none, it bootstraps the servers itself. */
export function givenTokensOf({ values }: Flags): TokenSource[] {
  return (['bootstrap-token', 'acl-replication-token'] as const).flatMap((name) => tokenSource(values, name) ?? []);
}

function tokenSource(
  values: Flags['values'],
  name: 'bootstrap-token' | 'acl-replication-token',
): TokenSource | undefined {
  const [file, reference] = [values[`${name}-file`], values[name]];
  if (file && reference) throw wrongUse(`-${name} and -${name}-file exclude each other`);
  // The message for a missing file would quote it.
  if (file && isUuid(file)) throw wrongUse(`-${name}-file takes a file, not a token`);
  if (file) return { flag: `-${name}-file`, file };
  if (reference) return { flag: `-${name}`, reference };
  // A template that left it empty must not have the job bootstrap servers that belong to someone else.
  if (`${name}-file` in values || name in values) throw wrongUse(`-${name} or -${name}-file is given, and empty`);
  return undefined;
}

function authMethodOf(values: Flags['values']): Goal['authMethod'] {
  // A template that left one empty must not replace a working value with the default.
  for (const flag of ['inject-auth-method-host', 'inject-auth-method-ca-cert'] as const) {
    if (flag in values && !values[flag]) throw wrongUse(`-${flag} is given, and empty; leave it out for the default`);
  }
  const host = values['inject-auth-method-host'] ?? IN_CLUSTER_HOST;
  // As in a kubeconfig, the scheme may be left out.
  const [, authority = ''] = /^(?:https?:\/\/)?([^/]+)(?:\/[\w.:~%/-]*)?$/.exec(host) ?? [];
  if (!parseAddress(authority)) {
    throw wrongUse('-inject-auth-method-host must be a URL such as https://HOST:PORT, without credentials');
  }
  const caCert = certificates(values, 'inject-auth-method-ca-cert');
  const selector = values['acl-binding-rule-selector'] ?? '';
  return { host, caCert, selector: selector.trim() ? selector : '' };
}

/** Only the certificates, should the file also hold a key. The flag names a file, or is itself PEM text. */
function certificates(values: Flags['values'], flag: Valued): string | undefined {
  const given = values[flag];
  if (given === undefined) return undefined;
  const text = given.includes('-----BEGIN') ? given : decodeFile(readSettingFile(given, `-${flag}`));
  const blocks = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  if (blocks.length > 0 && blocks.every(isCertificate)) return `${blocks.join('\n')}\n`;
  throw new PurserError('settings', `-${flag} holds no valid PEM certificate`, "Point it at the CA's certificate.");
}

function isCertificate(pem: string): boolean {
  try {
    return Boolean(new X509Certificate(pem));
  } catch {
    return false;
  }
}

function wrongUse(message: string): PurserError {
  return new PurserError('usage', message, SEE_HELP);
}
