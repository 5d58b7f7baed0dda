import { PurserError } from '../../lib/errors/error.ts';
import { HOW_TO_ADD_VAULT } from '../../lib/errors/hints.ts';
import { suggestNearest } from '../../lib/errors/nearest.ts';
import { memo, once } from '../../lib/memo.ts';
import type { Environment } from '../../lib/process/run.ts';
import { deadline } from '../../lib/time.ts';
import type { KubernetesClient } from '../kubernetes/client.ts';
import type { Options, Settings, StoreSettings } from '../settings/schema.ts';
import type { Application } from './application.ts';
import type { Cluster } from './clusters.ts';
import {
  missingProject,
  refuseSharedCredentials,
  type ServiceAccount,
  serviceAccountOf,
  settingsFor,
} from './project.ts';

/** Argo CD gives a plugin 60 seconds. Stopping earlier leaves time to say why. */
const DEFAULT_TIMEOUT_SECONDS = 50;

/** One application's identity and settings, for the length of one render. Nothing is contacted until it is needed. */
export class Tenant {
  readonly settings: Settings;
  readonly options: Options;
  readonly signal: AbortSignal;
  readonly #clients = new Map<Cluster, Promise<KubernetesClient>>();
  readonly #clusters = once(
    async () => new (await import('./clusters.ts')).Clusters(this.settings, this.env, this.signal),
  );

  constructor(
    private readonly operatorSettings: Settings,
    readonly application: Application,
    /** Purser's own environment. */
    readonly env: Environment,
    /** For a caller that keeps the time itself, and fires this when it is done. */
    signal?: AbortSignal,
  ) {
    this.settings = settingsFor(operatorSettings, application.project);
    const given = Object.entries(application.options).filter(([, value]) => value !== undefined);
    this.options = { ...this.settings.options, ...Object.fromEntries(given) };
    this.signal = signal ?? deadline(this.settings.timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS);
  }

  get isPerProject(): boolean {
    return this.settings.tenancy?.mode === 'projects';
  }

  /** The project, where it decides the identity. Only `single` mode does without one. */
  get project(): string {
    if (this.application.project === undefined && this.isPerProject) throw missingProject(this.settings);
    return this.application.project ?? 'default';
  }

  get serviceAccount(): ServiceAccount {
    return serviceAccountOf(this.settings, this.project);
  }

  storeSettings(name: string): StoreSettings {
    const stores = this.settings.stores ?? {};
    const store = Object.hasOwn(stores, name) ? stores[name] : undefined;
    if (store && this.isPerProject) refuseSharedCredentials(this.operatorSettings, this.project, name, store);
    if (store) return store;
    const next =
      name === 'vault'
        ? HOW_TO_ADD_VAULT
        : `${suggestNearest(name, [...Object.keys(stores), 'generated'])}Otherwise add it under \`stores\` in the settings file.`;
    throw new PurserError('settings', `no store named "${name}" is configured`, next);
  }

  /** Purser's own account in the management cluster: for the state and for Argo CD's objects, never for a reference. */
  async ownClient(): Promise<KubernetesClient> {
    return (await this.#clusters()).management().client;
  }

  /** A short-lived token of the project's ServiceAccount in the management cluster. */
  async projectToken(audience: string): Promise<string> {
    const { requestToken } = await import('./token.ts');
    return requestToken((await this.#clusters()).management(), this.serviceAccount, audience);
  }

  /** The project's client for a cluster: the management cluster, the `destination`, or one by name or URL. */
  async client(clusterName?: string): Promise<KubernetesClient> {
    const account = this.isPerProject ? this.serviceAccount : undefined;
    const cluster = await this.#cluster(clusterName);
    return memo(this.#clients, cluster, async () => {
      if (!account) return cluster.client;
      return cluster.client.withToken(await (await import('./token.ts')).requestToken(cluster, account));
    });
  }

  /** The name by which any application of the project finds this cluster. */
  async clusterName(name: string): Promise<string> {
    return (await this.#cluster(name)).name;
  }

  readonly #destination = once(async (): Promise<Cluster> => {
    const { findDestination } = await import('./destination.ts');
    return findDestination(await this.#clusters(), this.application, this.options.cluster, this.settings);
  });

  async #cluster(name: string | undefined): Promise<Cluster> {
    if (name === 'destination') return this.#destination();
    const clusters = await this.#clusters();
    return name === undefined ? clusters.management() : clusters.find(name, this.project);
  }
}
