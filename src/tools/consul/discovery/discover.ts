// From the values of -server-address to the servers' addresses.

import { PurserError } from '../../../lib/errors/error.ts';
import { formatEndpoint } from '../../../lib/http/listen.ts';
import { type Address, type DiscoveryContext, parseAddress } from './address.ts';
import { parseAutoJoin } from './auto-join.ts';
import { fromDiscoverProgram, fromProgram } from './programs.ts';

const DEFAULT_PORT = 8500;

/** Checks `values` at once, and returns a function that lists the servers as HOST:PORT. */
export function discovery(
  values: readonly string[],
  serverPort: number | undefined,
  context: DiscoveryContext,
): () => Promise<string[]> {
  const trimmed = values.map((value) => value.trim());
  const [first = ''] = trimmed;
  if (!trimmed.some((value) => value.includes('='))) {
    const listed = trimmed
      .map(literal)
      .map(({ host, port }) => formatEndpoint({ host, port: port ?? serverPort ?? DEFAULT_PORT }));
    return async () => [...new Set(listed)];
  }
  if (values.length > 1) {
    const next = 'Give either that, or a -server-address for each server.';
    throw new PurserError('usage', 'an auto-join string or exec= must be the only -server-address', next);
  }

  const find = first.startsWith('exec=') ? fromProgram(first.slice('exec='.length), context) : provider(first, context);
  return async () => {
    // A discovered port is often the one for gossip, so -server-port overrules it.
    const found = (await find()).map(({ host, port }) =>
      formatEndpoint({ host, port: serverPort ?? port ?? DEFAULT_PORT }),
    );
    if (found.length > 0) return [...new Set(found)].sort();
    const next = 'Check that the servers are running, and that -server-address matches them.';
    throw new PurserError('unavailable', 'discovery finds no server', next);
  };
}

function literal(value: string, index: number): Address {
  const address = parseAddress(value);
  if (address) return address;
  const next = 'Write HOST or HOST:PORT, one to a flag and without a scheme; -use-https chooses that.';
  throw new PurserError('usage', `-server-address number ${index + 1} is not a host name or an IP address`, next);
}

function provider(text: string, context: DiscoveryContext): () => Promise<Address[]> {
  const config = parseAutoJoin(text);
  const name = config.get('provider');
  if (!name) throw new PurserError('usage', 'the auto-join string names no provider', 'Add provider=NAME.');
  if (name === 'k8s') return async () => (await import('./k8s.ts')).findPods(config, context);
  if (name === 'aws' && config.get('service') !== 'ecs')
    return async () => (await import('./aws.ts')).findInstances(config, context);
  return fromDiscoverProgram(config, context);
}
