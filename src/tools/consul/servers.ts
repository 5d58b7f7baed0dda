import { createHash } from 'node:crypto';
import { failuresOf, PurserError } from '../../lib/errors/error.ts';
import { isMap, textAt, type Value, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import { type ConsulClient, Refusal } from './client.ts';
import { descriptionOf, installedAt, isOurs, serverAccessor } from './names.ts';
import type { RunningServer, SilentServer } from './observed.ts';
import { isPassing } from './retry.ts';

/** The first of `servers` to say that it has a leader. */
export async function anyWithLeader(servers: readonly ConsulClient[]): Promise<ConsulClient> {
  try {
    return await Promise.any(servers.map(withLeader));
  } catch (error) {
    // One server that may yet come up is reason to wait.
    const passing = failuresOf(error).filter(isPassing);
    throw passing.length > 0 ? new AggregateError(passing) : error;
  }
}

async function withLeader(server: ConsulClient): Promise<ConsulClient> {
  const leader = await server.send('GET', 'status/leader').catch((error: unknown) => {
    if (!(error instanceof Refusal) || error.verdict === 'passing') throw error;
    throw new PurserError('settings', error.message, 'Check -server-address, -server-port and -use-https.');
  });
  if (leader) return server;
  const next = 'Check that enough servers are up and have joined each other.';
  throw new PurserError('unavailable', `Consul at ${server.address} has no leader`, next);
}

/** Each server once, however many of the addresses lead to it. */
export async function observeServers(
  consul: ConsulClient,
  addresses: readonly string[],
  datacenter: string,
  allTokens: () => Promise<ValueMap[]>,
): Promise<(RunningServer | SilentServer)[]> {
  const observeOne = async (address: string): Promise<RunningServer | SilentServer> => {
    let self: Value | undefined;
    try {
      self = await consul.at(address).send('GET', 'agent/self');
    } catch (error) {
      if (!(error instanceof PurserError && isPassing(error))) throw error;
      const isReceipt = (token: ValueMap): boolean =>
        isOurs(token) && descriptionOf(token).includes(installedAt(address));
      return { address, failure: error, wasInstalled: (await allTokens()).some(isReceipt) };
    }
    const node = textAt(self, 'Config', 'NodeName');
    if (!node || valueAt(self, 'Config', 'Server') !== true || textAt(self, 'Config', 'Datacenter') !== datacenter) {
      const next = 'Name only the servers of one datacenter in -server-address.';
      throw new PurserError('settings', `${address} is not a Consul server of the datacenter ${datacenter}`, next);
    }
    const token = await consul.find(`acl/token/${serverAccessor(datacenter, node)}`);
    return { address, node, incarnation: incarnationOf(self), token: isMap(token) ? token : undefined };
  };

  const servers = await Promise.all(addresses.map(observeOne));
  return servers.filter(
    (server) =>
      !('node' in server) || server === servers.find((other) => 'node' in other && other.node === server.node),
  );
}

/**
 * An agent that persists its token keeps it as long as its data directory, and so its id. Any other loses it at a
 * restart, of which the API shows only the traces: a new election, or a join in the gossip pool's clock.
 */
export function incarnationOf(self: Value | undefined): string {
  const isPersistent =
    valueAt(self, 'DebugConfig', 'ACLEnableTokenPersistence') === true ||
    valueAt(self, 'DebugConfig', 'ACLTokens', 'EnablePersistence') === true;
  const traces = [valueAt(self, 'Stats', 'raft', 'term'), valueAt(self, 'Stats', 'serf_lan', 'member_time')];
  const facts = [valueAt(self, 'Config', 'NodeID'), ...(isPersistent ? [] : traces)];
  return createHash('sha256').update(facts.join('\n')).digest('hex').slice(0, 12);
}
