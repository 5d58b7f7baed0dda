import { memo, once } from '../../lib/memo.ts';
import type { Environment } from '../../lib/process/run.ts';
import type { KubernetesClient } from '../kubernetes/client.ts';
import type { Settings } from '../settings/schema.ts';
import { openState } from '../state/open.ts';
import type { StateStore } from '../state/store.ts';
import { type Cluster, Clusters } from './clusters.ts';
import { missingProject, serviceAccountOf, settingsFor } from './project.ts';
import { requestToken } from './token.ts';

/**
 * One project's identity, and the logins and connections that are made with it. It knows no application, and serves
 * any number of renders until its signal fires. Nothing is contacted until it is needed.
 */
export class ProjectSession {
  /** The operator's settings as they apply to this project. */
  readonly settings: Settings;
  /** As `performance.now()` counts. No login of the session is older. */
  readonly openedAt = performance.now();
  readonly #clients = new Map<Cluster, Promise<KubernetesClient>>();

  constructor(
    /** The settings file as it was written, with every project's overrides. */
    readonly operatorSettings: Settings,
    private readonly projectName: string | undefined,
    /** Purser's own environment. */
    readonly env: Environment,
    /** Ends the session: its requests fail and its connections close. */
    readonly signal: AbortSignal,
    /** Whether stores log in anew, in place of using a token that an earlier session has left. */
    readonly wantsNewLogins = false,
  ) {
    this.settings = settingsFor(operatorSettings, projectName);
  }

  get isPerProject(): boolean {
    return this.settings.tenancy?.mode === 'projects';
  }

  /** The project, where it decides the identity. Only `single` mode does without one. */
  get project(): string {
    if (this.projectName === undefined && this.isPerProject) throw missingProject(this.settings);
    return this.projectName ?? 'default';
  }

  /** The clusters with Purser's own account in each. `client` turns that into the project's. */
  readonly clusters = once(() => new Clusters(this.settings, this.env, this.signal));

  /** Purser's own account in the management cluster: for the state and for Argo CD's objects, never for a reference. */
  async ownClient(): Promise<KubernetesClient> {
    return this.clusters().management().client;
  }

  /** Where ledgers, records and keys are kept. Only Purser's own account touches it. */
  readonly state = once((): Promise<StateStore> => openState(this.settings, () => this.ownClient()));

  /** A short-lived token of the project's ServiceAccount in the management cluster. */
  async projectToken(audience: string): Promise<string> {
    return requestToken(this.clusters().management(), serviceAccountOf(this.settings, this.project), audience);
  }

  /** A cluster by Argo CD's name or URL for it. Without one, the management cluster. */
  async cluster(name?: string): Promise<Cluster> {
    const clusters = this.clusters();
    return name === undefined ? clusters.management() : clusters.find(name, this.project);
  }

  /** The project's client for a cluster, or for the one of that name. */
  async client(where?: string | (() => Promise<Cluster>)): Promise<KubernetesClient> {
    const account = this.isPerProject ? serviceAccountOf(this.settings, this.project) : undefined;
    const cluster = await (typeof where === 'function' ? where() : this.cluster(where));
    return memo(this.#clients, cluster, async () =>
      account ? cluster.client.withToken(await requestToken(cluster, account)) : cluster.client,
    );
  }
}
