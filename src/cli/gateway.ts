import { once } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import { PurserError } from '../lib/errors/error.ts';
import { formatEndpoint } from '../lib/http/listen.ts';
import { isLoopback } from '../lib/http/transport.ts';
import { type GatewayOptions, serveGateway } from '../serve/gateway/gateway.ts';
import { readArguments, usageError } from './command.ts';
import { endpoint, wholeNumber } from './flag-values.ts';
import { requiredSettings } from './settings.ts';

export const help = `Usage: purser gateway --listen HOST:PORT --upstream HOST:PORT [OPTIONS]

Stands in front of Argo CD's repo-server, and resolves the references in native Applications.

  --config FILE                 The settings; PURSER_CONFIG by default
  --metrics-listen HOST:PORT    Serve /healthz, /readyz and /metrics there
  --shutdown-seconds N          How long running calls may take after SIGTERM; 60 by default

Towards Argo CD:
  --tls-cert FILE, --tls-key FILE   The gateway's certificate; a self-signed one by default
  --client-ca FILE              Accept only clients with a certificate from this CA
  --network-is-restricted       Listen beyond loopback without --client-ca: only Argo CD can reach the port
  --plaintext                   No TLS

Towards the repo-server:
  --upstream-ca FILE            Verify its certificate; --upstream-server-name NAME says for which name
  --upstream-cert FILE, --upstream-key FILE   The client certificate to show it
  --upstream-plaintext          No TLS

Example:
  purser gateway --listen 0.0.0.0:8081 --upstream 127.0.0.1:8091 --client-ca client-ca.crt --config settings.yaml
`;

const text = { type: 'string' } as const;
const flag = { type: 'boolean' } as const;
const FLAGS = {
  config: text,
  listen: text,
  upstream: text,
  'metrics-listen': text,
  'shutdown-seconds': text,
  'tls-cert': text,
  'tls-key': text,
  'client-ca': text,
  'network-is-restricted': flag,
  plaintext: flag,
  'upstream-ca': text,
  'upstream-server-name': text,
  'upstream-cert': text,
  'upstream-key': text,
  'upstream-plaintext': flag,
};
type Name = keyof typeof FLAGS;
type Flags = ReturnType<typeof readArguments<typeof FLAGS>>['values'];

const NEEDS: [Name, Name][] = [
  ['tls-cert', 'tls-key'],
  ['tls-key', 'tls-cert'],
  ['upstream-cert', 'upstream-key'],
  ['upstream-key', 'upstream-cert'],
  ['upstream-server-name', 'upstream-ca'],
];
const EXCLUDES: [Name, Name][] = [
  ['plaintext', 'tls-cert'],
  ['plaintext', 'client-ca'],
  ['upstream-plaintext', 'upstream-cert'],
  ['upstream-plaintext', 'upstream-ca'],
];

export async function run(args: string[]): Promise<number> {
  const { values: flags } = readArguments(args, FLAGS, 0);
  const options = optionsFrom(flags);
  const settings = requiredSettings(flags.config);
  // Left alone, V8 lets the heap grow to four times what is in use, which a sidecar's memory limit may not allow.
  setFlagsFromString('--heap-growing-percent=50');
  await serveGateway(options, settings, process.env, Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]));
  return 0;
}

function optionsFrom(flags: Flags): GatewayOptions {
  for (const [name, other] of NEEDS)
    if (name in flags && !(other in flags)) throw usageError(`--${name} needs --${other}`);
  for (const [name, other] of EXCLUDES)
    if (name in flags && other in flags) throw usageError(`--${name} rules out --${other}`);

  const listen = endpoint('--listen', flags.listen);
  const upstream = endpoint('--upstream', flags.upstream, '127.0.0.1');
  if (!isLoopback(listen.host) && !flags['client-ca'] && !flags['network-is-restricted']) {
    throw new PurserError(
      'usage',
      `whoever can reach ${formatEndpoint(listen)} could name any project and get its secrets`,
      'Add --client-ca FILE. If a NetworkPolicy admits only Argo CD, say so with --network-is-restricted.',
    );
  }
  const listensAtUpstream = listen.host === upstream.host || /^(0\.0\.0\.0|::)$/.test(listen.host);
  if (listen.port === upstream.port && isLoopback(upstream.host) && listensAtUpstream)
    throw usageError('--upstream is the address of the gateway itself');
  const upstreamFiles = {
    cert: flags['upstream-cert'],
    key: flags['upstream-key'],
    ca: flags['upstream-ca'],
    serverName: flags['upstream-server-name'],
  };
  return {
    listen,
    monitoring:
      flags['metrics-listen'] === undefined ? undefined : endpoint('--metrics-listen', flags['metrics-listen']),
    upstream: formatEndpoint(upstream),
    tls: flags.plaintext ? undefined : { cert: flags['tls-cert'], key: flags['tls-key'], ca: flags['client-ca'] },
    upstreamTls: flags['upstream-plaintext'] ? undefined : upstreamFiles,
    maxMessageBytes: wholeNumber('ARGOCD_GRPC_MAX_SIZE_MB', process.env.ARGOCD_GRPC_MAX_SIZE_MB || '100') * 2 ** 20,
    shutdownSeconds: wholeNumber('--shutdown-seconds', flags['shutdown-seconds'] ?? '60'),
  };
}
