// The flags of consul-k8s' `server-acl-init`, read as Go reads them, and checked before anything is contacted.
// No message here quotes a flag's value, since it may be a credential.

import { X509Certificate } from 'node:crypto';
import { distance } from 'fastest-levenshtein';
import { PurserError, suggestNearest } from '../../lib/errors/error.ts';
import { readSettingFile } from '../../lib/files/read.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import { isFalse, isTrue } from '../../syntax/go-boolean.ts';
import type { ConsulAccess } from './client.ts';
import { parseAddress } from './discovery/discover.ts';
import type { TokenSource } from './given-token.ts';
import { COMPONENTS, type Component, type Goal } from './goal.ts';
import { isUuid } from './names.ts';

const COMPONENT_FLAGS = {
  client: 'create-client-token',
  'catalog-sync': 'create-sync-token',
  'connect-inject': 'create-inject-namespace-token',
  'enterprise-license': 'create-enterprise-license-token',
  'client-snapshot-agent': 'create-snapshot-agent-token',
  'mesh-gateway': 'create-mesh-gateway-token',
  'acl-replication': 'create-acl-replication-token',
} as const satisfies Record<Component, string>;

const SWITCHES = [
  ...Object.values(COMPONENT_FLAGS),
  'allow-dns',
  'create-inject-auth-method',
  'use-https',
  'dry-run',
  'help',
] as const;

const VALUE_FLAGS = [
  'resource-prefix',
  'k8s-namespace',
  'kubeconfig',
  'server-address',
  'server-port',
  'consul-ca-cert',
  'consul-tls-server-name',
  'bootstrap-token-file',
  'bootstrap-token',
  'acl-replication-token-file',
  'acl-replication-token',
  'inject-auth-method-host',
  'inject-auth-method-ca-cert',
  'acl-binding-rule-selector',
  'timeout',
  'log-level',
  'config',
  'project',
] as const;

type Switch = (typeof SWITCHES)[number];
type ValueFlag = (typeof VALUE_FLAGS)[number];

export interface Flags {
  switches: Partial<Record<Switch, boolean>>;
  /** The last of each. As in Go, an empty value is none. */
  values: Partial<Record<ValueFlag, string>>;
  serverAddresses: string[];
}

export function readFlags(args: readonly string[]): Flags {
  const flags: Flags = { switches: {}, values: {}, serverAddresses: [] };
  for (let index = 0; index < args.length; index++) {
    if (args[index] === '--' && index === args.length - 1) break;
    const [, written, inline] = /^--?([a-z][a-z\d_-]{0,50})(?:=(.*))?$/is.exec(args[index] ?? '') ?? [];
    if (written === undefined) {
      const next = 'Write a switch as -flag=false, and quote an auto-join string as one argument.';
      throw wrongUse(`argument ${index + 1} after acl-init is not a flag`, next);
    }
    const name = written === 'create-inject-token' ? 'create-inject-auth-method' : written;
    if (isAmong(name, SWITCHES)) flags.switches[name] = inline === undefined || readBoolean(written, inline);
    else if (isAmong(name, VALUE_FLAGS)) {
      const value = inline ?? args[++index];
      if (value === undefined) throw wrongUse(`-${name} needs a value`);
      if (name === 'server-address') flags.serverAddresses.push(value);
      else flags.values[name] = value || undefined;
    } else if (!turnsOffUnsupported(name, inline)) throw unknownFlag(name, [...SWITCHES, ...VALUE_FLAGS]);
  }
  return flags;
}

function isAmong<Name extends string>(name: string, names: readonly Name[]): name is Name {
  return names.includes(name as Name);
}

function readBoolean(flag: string, text: string): boolean {
  if (isTrue(text) || isFalse(text)) return isTrue(text);
  throw wrongUse(`-${flag} must be true or false`);
}

// Flags that the job does not take get an error that says why.
const ENTERPRISE =
  /^(enable-(namespaces|partitions)|consul-(sync|inject)-destination-namespace|enable-(sync|inject)-k8s-namespace-mirroring|(sync|inject)-k8s-namespace-mirroring-prefix|partition|partition-token-file)$/;

/** What older and newer releases of consul-k8s call these flags. */
const RENAMED = new Map([
  ['release-name', 'resource-prefix'],
  ['server-label-selector', 'server-address'],
  ['addresses', 'server-address'],
  ['http-port', 'server-port'],
  ['use-tls', 'use-https'],
  ['ca-cert-file', 'consul-ca-cert'],
  ['ca-cert-pem', 'consul-ca-cert'],
  ['tls-server-name', 'consul-tls-server-name'],
  ['ca-file', 'consul-ca-cert'],
  ['client', 'create-client-token'],
  ['sync-catalog', 'create-sync-token'],
  ['connect-inject', 'create-inject-auth-method'],
  ['snapshot-agent', 'create-snapshot-agent-token'],
  ['mesh-gateway', 'create-mesh-gateway-token'],
  ['auth-method-host', 'inject-auth-method-host'],
  ['federation', 'acl-replication-token-file'],
  ['secrets-backend', 'bootstrap-token'],
  ['bootstrap-token-secret-name', 'bootstrap-token'],
  ['bootstrap-token-secret-key', 'bootstrap-token'],
  ['set-server-tokens', 'bootstrap-token-file'],
]);
const UNSUPPORTED_SWITCH =
  /^(skip-server-watch|dns-proxy|controller|api-gateway|create-(dd-agent|controller|api-gateway)-token|enable-(peering|health-checks|cleanup-controller)|log-json)$/;
const UNSUPPORTED_VALUE =
  /^(expected-replicas|(consul-)?api-timeout|grpc-port|datacenter|sync-consul-node-name|(ingress|terminating)-gateway-name)$/;
/** In edits. A flag that is further from all of ours is another flag, and a guess would mislead. */
const LONGEST_TYPO = 3;
const SEE_HELP = 'See purser consul --help.';

/** Whether the flag only turns off what the job never does, as a chart's `-enable-namespaces=false` does. */
function turnsOffUnsupported(name: string, value: string | undefined): boolean {
  const isSwitch = UNSUPPORTED_SWITCH.test(name) || (ENTERPRISE.test(name) && name.startsWith('enable-'));
  return isSwitch && value !== undefined && isFalse(value);
}

function unknownFlag(name: string, known: readonly string[]): PurserError {
  if (ENTERPRISE.test(name)) {
    return wrongUse(
      `-${name} is for Consul Enterprise, whose namespaces and partitions are not supported`,
      'Remove it.',
    );
  }
  if (RENAMED.has(name) || UNSUPPORTED_SWITCH.test(name) || UNSUPPORTED_VALUE.test(name)) {
    const next = RENAMED.has(name) ? `Use -${RENAMED.get(name)}. ${SEE_HELP}` : 'It has no counterpart. Remove it.';
    return wrongUse(`-${name} is a flag of other releases of consul-k8s`, next);
  }
  const near = known.filter((each) => distance(name, each) <= LONGEST_TYPO).map((each) => `-${each}`);
  return wrongUse(`unknown flag -${name}`, `${suggestNearest(`-${name}`, near)}${SEE_HELP}`);
}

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
export function idleFlagsOf({ switches, values }: Flags): ValueFlag[] {
  const flags = ['inject-auth-method-host', 'inject-auth-method-ca-cert', 'acl-binding-rule-selector'] as const;
  return switches['create-inject-auth-method'] ? [] : flags.filter((flag) => values[flag]);
}

export function accessOf({ switches, values }: Flags): ConsulAccess {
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

/** The tokens that the flags give. The job works with the first; with none, it bootstraps the servers itself. */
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
function certificates(values: Flags['values'], flag: ValueFlag): string | undefined {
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

function wrongUse(message: string, next = SEE_HELP): PurserError {
  return new PurserError('usage', message, next);
}
