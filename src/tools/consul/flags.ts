// The flags of consul-k8s' `server-acl-init`, read as Go reads them. No value is ever quoted: it may be a credential.

import { PurserError } from '../../lib/errors/error.ts';
import { isFalse, isTrue } from '../../syntax/go-boolean.ts';
import type { Component } from './options.ts';
import { SEE_HELP, turnsOffUnsupported, unknownFlag } from './other-flags.ts';

export const COMPONENT_FLAGS = {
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

const VALUED = [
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
export type Valued = (typeof VALUED)[number];

export interface Flags {
  switches: Partial<Record<Switch, boolean>>;
  /** The last of each. As in Go, an empty value is none. */
  values: Partial<Record<Valued, string>>;
  serverAddresses: string[];
}

export function readFlags(args: readonly string[]): Flags {
  const flags: Flags = { switches: {}, values: {}, serverAddresses: [] };
  for (let index = 0; index < args.length; index++) {
    if (args[index] === '--' && index === args.length - 1) break;
    const [, written, inline] = /^--?([a-z][a-z\d_-]{0,50})(?:=(.*))?$/is.exec(args[index] ?? '') ?? [];
    if (written === undefined) {
      const next = 'Write a switch as -flag=false, and quote an auto-join string as one argument.';
      throw new PurserError('usage', `argument ${index + 1} after acl-init is not a flag`, next);
    }
    const name = written === 'create-inject-token' ? 'create-inject-auth-method' : written;
    if (isAmong(name, SWITCHES)) flags.switches[name] = inline === undefined || readBoolean(written, inline);
    else if (isAmong(name, VALUED)) {
      const value = inline ?? args[++index];
      if (value === undefined) throw new PurserError('usage', `-${name} needs a value`, SEE_HELP);
      if (name === 'server-address') flags.serverAddresses.push(value);
      else flags.values[name] = value || undefined;
    } else if (!turnsOffUnsupported(name, inline)) throw unknownFlag(name, [...SWITCHES, ...VALUED]);
  }
  return flags;
}

function isAmong<Name extends string>(name: string, names: readonly Name[]): name is Name {
  return names.includes(name as Name);
}

function readBoolean(flag: string, text: string): boolean {
  if (isTrue(text) || isFalse(text)) return isTrue(text);
  throw new PurserError('usage', `-${flag} must be true or false`, SEE_HELP);
}
