import { textAt } from '../../../lib/yaml/value.ts';
import { descriptionOf, SERVER_POLICY, serverAccessor, serverSecret, serverTokenDescription } from '../names.ts';
import type { Observed, RunningServer, SilentServer } from '../observed.ts';
import { type Finding, notice, put } from './step.ts';
import { hasPolicy, withPolicy } from './tokens.ts';

export function planServers({ servers, peers, datacenter, management }: Observed): Finding[] {
  const bootstrapToken = 'token' in management ? management.token : '';
  const findings = servers.flatMap((server) =>
    'node' in server ? planRunning(server, datacenter, bootstrapToken) : planSilent(server),
  );
  if (servers.length >= peers) return findings;
  const message = `-server-address leads to ${servers.length} of ${peers} servers; the others get no agent token`;
  return [...findings, notice(message)];
}

function planRunning(server: RunningServer, datacenter: string, bootstrapToken: string): Finding[] {
  const { node, address } = server;
  const accessor = serverAccessor(datacenter, node);
  const token = server.token ?? {
    AccessorID: accessor,
    SecretID: serverSecret(bootstrapToken, accessor),
    Description: serverTokenDescription(node),
    Policies: [{ Name: SERVER_POLICY }],
  };
  const receipt = serverTokenDescription(node, server);
  if (descriptionOf(token) === receipt && hasPolicy(token, SERVER_POLICY)) return [];

  const Token = textAt(token, 'SecretID') ?? '';
  const recorded = { ...withPolicy(token, SERVER_POLICY), Description: receipt };
  return [
    ...(server.token ? [] : [put(`create the agent token of server ${node}`, 'acl/token', token)]),
    put(`install the agent token on server ${node}`, 'agent/token/agent', { Token }, address),
    put(`record that server ${node} has its token`, `acl/token/${accessor}`, recorded),
  ];
}

/** A hook that waited for every server would hold up the very sync that is to mend one. */
function planSilent({ address, failure, wasInstalled }: SilentServer): Finding[] {
  if (!wasInstalled) return [{ kind: 'wait', failure }];
  return [notice(`the server at ${address} does not answer; an earlier run gave it its agent token`)];
}
