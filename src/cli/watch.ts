import { namesState } from '../access/state/open.ts';
import { PurserError } from '../lib/errors/error.ts';
import { serveWatch } from '../serve/watch/election.ts';
import { readArguments } from './command.ts';
import { duration, endpoint, rate } from './flag-values.ts';
import { requiredSettings } from './settings.ts';

export const help = `Usage: purser watch [FLAGS]

Refreshes each Application when something that it reads has changed, and has Argo CD sync it if its sync is automated.
Run several replicas: one leads.

  --config FILE                The settings; PURSER_CONFIG by default
  --interval DURATION          How often each secret is polled; 30s by default
  --poll-rate N                At most this many secrets and objects are checked a second; 100 by default
  --refresh-rate N             At most this many Applications are refreshed a second; 10 by default
  --lease-duration DURATION    How long a silent leader keeps its place; 15s by default
  --metrics-listen HOST:PORT   Serve /healthz, /readyz and /metrics there

Example:
  purser watch --config settings.yaml --interval 1m --metrics-listen :8080
`;

const FLAGS = {
  config: { type: 'string' },
  interval: { type: 'string', default: '30s' },
  'poll-rate': { type: 'string', default: '100' },
  'refresh-rate': { type: 'string', default: '10' },
  'lease-duration': { type: 'string', default: '15s' },
  'metrics-listen': { type: 'string' },
} as const;

export async function run(args: string[]): Promise<number> {
  const { values: flags } = readArguments(args, FLAGS, 0);
  const options = {
    intervalMs: duration('--interval', flags.interval, '100ms'),
    checksPerSecond: rate('--poll-rate', flags['poll-rate']),
    refreshesPerSecond: rate('--refresh-rate', flags['refresh-rate']),
    leaseSeconds: Math.ceil(duration('--lease-duration', flags['lease-duration'], '2s') / 1000),
    monitoring:
      flags['metrics-listen'] === undefined ? undefined : endpoint('--metrics-listen', flags['metrics-listen']),
  };
  const settings = requiredSettings(flags.config);
  if (!namesState(settings)) {
    const next = 'Add `state: { namespace: purser-state }` to the settings of both the renders and this command.';
    const message = 'renders leave their records of reads in the state, and the settings name none';
    throw new PurserError('settings', message, next);
  }

  const stopping = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => stopping.abort());
  await serveWatch(options, settings, process.env, stopping.signal);
  return 0;
}
