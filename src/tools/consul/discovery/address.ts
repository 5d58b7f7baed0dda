import { isIP } from 'node:net';
import type { Environment } from '../../../lib/process/run.ts';
import type { Log } from '../options.ts';

export interface DiscoveryContext {
  env: Environment;
  signal: AbortSignal;
  log: Pick<Log, 'warn'>;
}

export interface Address {
  host: string;
  port?: number;
}

/** A host name or an IP address, with or without a port. */
export function parseAddress(text: string): Address | undefined {
  // A URL cannot carry an IPv6 zone.
  if (isIP(text)) return { host: text.replace(/%.*/, '') };
  const [, bracketed, name, digits] = /^(?:\[([\da-f:.]+)\]|(\w[\w.-]{0,253}))(?::(\d{1,5}))?$/i.exec(text) ?? [];
  const host = bracketed ?? name;
  const port = digits === undefined ? undefined : Number(digits);
  if (host === undefined || port === 0) return undefined;
  return URL.canParse(`http://${text}`) ? { host, port } : undefined;
}
