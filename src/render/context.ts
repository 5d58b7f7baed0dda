import type { KubernetesClient } from '../access/kubernetes/client.ts';
import type { Cluster } from '../access/projects/clusters.ts';
import { settingsFor } from '../access/projects/project.ts';
import { ProjectSession } from '../access/projects/session.ts';
import type { Settings } from '../access/settings/schema.ts';
import { findDestination } from '../argocd/destination.ts';
import type { ApplicationIdentity } from '../argocd/identity.ts';
import type { Options } from '../argocd/options.ts';
import { withDefaults } from '../argocd/options.ts';
import { PurserError } from '../lib/errors/error.ts';
import { once } from '../lib/memo.ts';
import type { Environment } from '../lib/process/run.ts';
import { deadline } from '../lib/time.ts';

/** Argo CD gives a plugin 60 seconds. Stopping earlier leaves time to say why. */
const DEFAULT_TIMEOUT_SECONDS = 50;

/** What belongs to one render of one application: its options, its deadline and its destination. */
export class RenderContext {
  /** The application's own options, over the operator's defaults. */
  readonly options: Options;
  readonly settings: Settings;
  /** Purser's own environment. */
  readonly env: Environment;
  #needsDestination = false;

  constructor(
    readonly session: ProjectSession,
    readonly application: ApplicationIdentity,
    /** Fires when the time for the render is up. */
    readonly signal = session.signal,
  ) {
    this.options = withDefaults(application.options, session.settings);
    this.settings = session.settings;
    this.env = session.env;
  }

  /** A render with a session of its own, which ends with it. */
  static open(settings: Settings, application: ApplicationIdentity, env: Environment): RenderContext {
    const signal = deadline(renderSeconds(settingsFor(settings, application.project)));
    return new RenderContext(new ProjectSession(settings, application.project, env, signal), application);
  }

  /** The project's client for a cluster: the management cluster, the `destination`, or one by name or URL. */
  client(cluster?: string): Promise<KubernetesClient> {
    return this.session.client(cluster === 'destination' ? this.#destination : cluster);
  }

  /** The name by which any application of the project finds this cluster. */
  async clusterName(cluster: string): Promise<string> {
    return (await (cluster === 'destination' ? this.#destination() : this.session.cluster(cluster))).name;
  }

  /** The destination's name, which is empty if that cannot be worked out. */
  destinationName(): Promise<string> {
    return this.clusterName('destination').catch((error) =>
      error instanceof PurserError ? '' : Promise.reject(error),
    );
  }

  /** Whether anything so far has depended on which cluster is the destination. */
  get needsDestination(): boolean {
    return this.#needsDestination;
  }

  readonly #destination = once(async (): Promise<Cluster> => {
    this.#needsDestination = true;
    return findDestination(this.session.clusters(), this.application, this.options.cluster, this.settings);
  });
}

export function renderSeconds({ timeoutSeconds = DEFAULT_TIMEOUT_SECONDS }: Settings): number {
  return timeoutSeconds;
}
