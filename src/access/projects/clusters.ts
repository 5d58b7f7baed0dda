import { PurserError } from '../../lib/errors/error.ts';
import { memo, once } from '../../lib/memo.ts';
import type { Environment } from '../../lib/process/run.ts';
import { KubernetesClient } from '../kubernetes/client.ts';
import type { Connection } from '../kubernetes/connection.ts';
import { currentConnection, kubeconfigConnection } from '../kubernetes/kubeconfig.ts';
import { SECRETS } from '../kubernetes/resources.ts';
import type { Settings } from '../settings/schema.ts';
import { type ClusterSecret, readClusterSecret } from './cluster-secret.ts';
import { argoCdNamespace } from './project.ts';

const MANAGEMENT = { name: 'in-cluster', server: 'https://kubernetes.default.svc' };

export interface Cluster {
  name: string;
  /** Purser's own account there. */
  client: KubernetesClient;
}

interface Names {
  name?: string;
  server?: string;
}

export function isNamed({ name, server }: Names, nameOrServer: string): boolean {
  return name === nameOrServer || server?.replace(/(?<!\/)\/+$/, '') === nameOrServer.replace(/(?<!\/)\/+$/, '');
}

export function isManagementCluster(nameOrServer: string): boolean {
  return isNamed(MANAGEMENT, nameOrServer);
}

/** The clusters that the operator has given Purser access to. */
export class Clusters {
  /** By the entry that describes each: names need not be unique across the settings and Argo CD's Secrets. */
  readonly #opened = new Map<object, Cluster>();
  readonly #secrets = once(async (): Promise<ClusterSecret[]> => {
    if (!this.settings.argocd?.useClusterSecrets) return [];
    const query = { labelSelector: 'argocd.argoproj.io/secret-type=cluster' };
    const secrets = await this.management().client.list(SECRETS, argoCdNamespace(this.settings), query);
    return secrets.map((secret) => readClusterSecret(secret, this.env));
  });

  constructor(
    private readonly settings: Settings,
    private readonly env: Environment,
    private readonly signal: AbortSignal,
  ) {}

  management(): Cluster {
    return this.#open(MANAGEMENT, () => currentConnection(this.env));
  }

  /** A cluster by Argo CD's name or server URL for it. The text only selects: it is never used as an address. */
  async find(nameOrServer: string, project: string): Promise<Cluster> {
    const matches = (entry: Names): boolean => isNamed(entry, nameOrServer);

    const listed = this.settings.clusters?.find(matches);
    if (listed) return this.#open(listed, () => kubeconfigConnection([listed.kubeconfig], listed.context, this.env));
    if (isManagementCluster(nameOrServer)) return this.management();

    const secrets = (await this.#secrets()).filter(
      (secret) => matches(secret) && [project, ''].includes(secret.project),
    );
    const secret = secrets.find((each) => each.project === project) ?? secrets[0];
    if (secret && secrets.every(({ server }) => server === secret.server)) {
      return secret.server === MANAGEMENT.server ? this.management() : this.#open(secret, () => secret.connection);
    }
    throw new PurserError(
      'destination',
      secret ? `several clusters are named ${nameOrServer}` : `Purser has no access to the cluster ${nameOrServer}`,
      'List it under `clusters` in the settings, with a kubeconfig, or set argocd.useClusterSecrets.',
    );
  }

  #open(entry: Names, connect: () => Connection): Cluster {
    const name = entry.name || entry.server || '';
    return memo(this.#opened, entry, () => ({ name, client: new KubernetesClient(connect(), this.signal) }));
  }
}
