import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { KubernetesClient } from '../access/kubernetes/client.ts';
import { SERVICE_ACCOUNT_FOLDER } from '../access/kubernetes/connection.ts';
import { currentConnection, kubeconfigConnection } from '../access/kubernetes/kubeconfig.ts';
import { ProjectSession } from '../access/projects/session.ts';
import { deadline } from '../lib/time.ts';
import { RenderContext } from '../render/context.ts';
import { settingsFromEnvironment } from '../render/settings.ts';
import { converge, type Job, preview } from '../tools/consul/acl-init.ts';
import { discovery } from '../tools/consul/discovery/discover.ts';
import {
  accessOf,
  type Flags,
  givenTokensOf,
  goalOf,
  idleFlagsOf,
  readFlags,
  serverPortOf,
} from '../tools/consul/flags.ts';
import { readToken } from '../tools/consul/given-token.ts';
import { SecretClient } from '../tools/consul/kubernetes.ts';
import { type JobLog, retry } from '../tools/consul/retry.ts';
import { oneOf, usageError } from './command.ts';
import { duration } from './flag-values.ts';
import { settingsFile } from './settings.ts';
import { printNotices } from './streams.ts';

export const help = `Usage: purser consul acl-init -resource-prefix PREFIX -server-address ADDRESS [FLAGS]

Bootstraps Consul's ACLs, and keeps each component's token in the Secret PREFIX-NAME-acl-token. It is safe to repeat.
Flags take one dash or two; turn a switch off with -flag=false.

  -server-address ADDRESS            HOST[:PORT], once for each server; or one "provider=..." or "exec=PROGRAM"
  -server-port PORT                  8500 by default
  -use-https                         With -consul-ca-cert FILE and -consul-tls-server-name NAME, if needed
  -bootstrap-token-file FILE         The servers are bootstrapped: use this token, and leave their own tokens alone
  -acl-replication-token-file FILE   This is a secondary datacenter
  -bootstrap-token REFERENCE         The same two from a store, with -config FILE and -project NAME if needed
  -acl-replication-token REFERENCE

  -create-client-token               On by default
  -create-sync-token
  -create-inject-namespace-token
  -create-snapshot-agent-token
  -create-mesh-gateway-token
  -create-enterprise-license-token
  -create-acl-replication-token
  -allow-dns                         Let the anonymous token read nodes and services

  -create-inject-auth-method         Let ServiceAccounts log in; also called -create-inject-token
  -inject-auth-method-host URL       The Kubernetes API as the servers reach it
  -inject-auth-method-ca-cert FILE   The CA of that address
  -acl-binding-rule-selector TEXT    Which accounts may log in

  -k8s-namespace NAME                Where the Secrets go; that of the context or the pod by default
  -kubeconfig FILE
  -timeout DURATION                  How long to wait for servers; 10m by default
  -log-level LEVEL                   info by default; warn leaves out the progress, and error the notices too
  -dry-run                           Print the plan, and write nothing

Example:
  purser consul acl-init -resource-prefix=consul -server-address=consul.example -allow-dns -dry-run
`;

export async function run([subcommand, ...args]: string[]): Promise<string> {
  if (subcommand !== 'acl-init') throw usageError('the one command under consul is acl-init');
  const flags = readFlags(args);
  if (flags.switches.help) return help;
  const job = await jobOf(flags);
  if (!flags.switches['dry-run']) {
    const taken = await converge(job);
    return taken === 0 ? 'Nothing to change.\n' : `Made ${taken} ${taken === 1 ? 'change' : 'changes'}.\n`;
  }

  const { steps, waits, notices } = await preview(job);
  for (const notice of notices) job.log.warn(notice);
  const lines = [...steps.map(({ summary }) => summary), ...waits.map(({ message }) => `wait: ${message}`)];
  return `${lines.join('\n') || 'Nothing to change.'}\n`;
}

async function jobOf(flags: Flags): Promise<Job> {
  const { values, serverAddresses } = flags;
  const [wanted, access, sources] = [goalOf(flags), accessOf(flags), givenTokensOf(flags)];
  if (serverAddresses.length === 0) throw usageError('-server-address is required');
  const { timeout = '10m' } = values;
  const signal = deadline(duration('-timeout', timeout, '1ms') / 1000);
  const log = logAt(values['log-level'] ?? 'info', timeout);
  for (const flag of idleFlagsOf(flags)) log.warn(`-${flag} has no effect without -create-inject-auth-method`);
  const env = { ...process.env, KUBECONFIG: values.kubeconfig ?? process.env.KUBECONFIG };
  const discover = discovery(serverAddresses, serverPortOf(flags), { env, signal, log });

  const connection = values.kubeconfig
    ? kubeconfigConnection([values.kubeconfig], undefined, env)
    : currentConnection(env);
  const namespace = values['k8s-namespace'] ?? connection.namespace ?? podNamespace() ?? 'default';
  const secrets = new SecretClient((until) => new KubernetesClient(connection, until), namespace, signal);

  const context = async (): Promise<RenderContext> => {
    const settings = settingsFile(values.config) ?? settingsFromEnvironment(env);
    const session = new ProjectSession(settings, values.project, env, signal);
    return new RenderContext(session, { caller: 'person', project: values.project, namespace, options: {} });
  };
  const [givenToken] = await retry(() => Promise.all(sources.map((source) => readToken(source, context))), signal, log);
  return { goal: { ...wanted, namespace }, access, discover, secrets, givenToken, signal, log };
}

function podNamespace(): string | undefined {
  const file = join(SERVICE_ACCOUNT_FOLDER, 'namespace');
  return existsSync(file) ? readFileSync(file, 'utf8').trim() : undefined;
}

function logAt(text: string, timeout: string): JobLog {
  const level = oneOf('-log-level', text.toLowerCase(), ['trace', 'debug', 'info', 'warn', 'error']);
  const info = (message: string): void => {
    if (level !== 'warn' && level !== 'error') process.stderr.write(`${message}\n`);
  };
  return {
    info,
    waiting: (obstacle, advice) => info(`waiting: ${obstacle}\n  ${advice} The job waits up to ${timeout} (-timeout).`),
    warn(message) {
      if (level !== 'error') printNotices([message]);
    },
  };
}
