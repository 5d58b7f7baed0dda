// Flags that the job does not take: those of Consul Enterprise, those of other releases of consul-k8s, and slips.
import { distance } from 'fastest-levenshtein';
import { PurserError } from '../../lib/errors/error.ts';
import { suggestNearest } from '../../lib/errors/nearest.ts';
import { isFalse } from '../../syntax/go-boolean.ts';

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
const LONGEST_SLIP = 3;
export const SEE_HELP = 'See purser consul --help.';

/** Whether the flag only turns off what the job never does, as a chart's `-enable-namespaces=false` does. */
export function turnsOffUnsupported(name: string, value: string | undefined): boolean {
  const isSwitch = UNSUPPORTED_SWITCH.test(name) || (ENTERPRISE.test(name) && name.startsWith('enable-'));
  return isSwitch && value !== undefined && isFalse(value);
}

export function unknownFlag(name: string, known: readonly string[]): PurserError {
  const fail = (message: string, next: string): PurserError => new PurserError('usage', message, next);
  if (ENTERPRISE.test(name)) {
    return fail(`-${name} is for Consul Enterprise, whose namespaces and partitions are not supported`, 'Remove it.');
  }
  if (RENAMED.has(name) || UNSUPPORTED_SWITCH.test(name) || UNSUPPORTED_VALUE.test(name)) {
    const next = RENAMED.has(name) ? `Use -${RENAMED.get(name)}. ${SEE_HELP}` : 'It has no counterpart. Remove it.';
    return fail(`-${name} is a flag of other releases of consul-k8s`, next);
  }
  const near = known.filter((each) => distance(name, each) <= LONGEST_SLIP).map((each) => `-${each}`);
  return fail(`unknown flag -${name}`, `${suggestNearest(`-${name}`, near)}${SEE_HELP}`);
}
