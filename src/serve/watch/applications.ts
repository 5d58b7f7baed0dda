import type { KubernetesClient } from '../../access/kubernetes/client.ts';
import { type Follower, follow } from '../../access/kubernetes/follow.ts';
import { pathOf } from '../../access/kubernetes/resources.ts';
import { argoCdNamespace } from '../../access/projects/project.ts';
import { APP_PROJECTS, APPLICATIONS, type Application } from '../../argocd/application.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { pause } from '../../lib/time.ts';
import { type ApplicationSummary, applicationId, summaryOf } from '../../render/reads/application.ts';
import { log } from '../monitoring.ts';
import type { Context } from './context.ts';

/** An Application lists every object that it manages. */
const PAGE_SIZE = 50;
const RETRY_ALL_NAMESPACES_MS = 60_000;

/** The Applications in all namespaces, or in Argo CD's own if RBAC allows no more. They go by Argo CD's names for them. */
export class Applications {
  readonly #views = new Map<string, ApplicationSummary>();
  readonly #projects = new Set<string>();
  readonly #home: string;
  #isEverywhere = false;

  constructor(private readonly context: Context) {
    this.#home = argoCdNamespace(context.sessions.settings);
  }

  get(application: string): ApplicationSummary | undefined {
    return this.#views.get(this.idOf(application));
  }

  idOf(application: string): string {
    return applicationId(application, this.#home);
  }

  /** Whether it would be known if it existed. Argo CD's namespace always holds an AppProject, if only `default`. */
  isInSight(application: string): boolean {
    if (this.#projects.size === 0) return false;
    return this.#isEverywhere || this.idOf(application).startsWith(`${this.#home}/`);
  }

  /** `onChange` also gets the Application as it was before. */
  async follow(
    onChange: (application: string, before: ApplicationSummary | undefined) => void,
    onListed: () => void,
  ): Promise<void> {
    const { signal, telemetry } = this.context;
    const follower: Follower<Application> = {
      onChange: (id, object) => {
        const before = this.#views.get(id);
        if (object) this.#views.set(id, summaryOf(object));
        else this.#views.delete(id);
        onChange(id.startsWith(`${this.#home}/`) ? id.slice(this.#home.length + 1) : id.replace('/', '_'), before);
      },
      onListed,
      onError: (error) => telemetry.failed('cannot watch Applications', error),
    };
    this.#isEverywhere = await this.#mayListEverywhere();
    const path = pathOf(APPLICATIONS, this.#isEverywhere ? undefined : this.#home);
    const following = follow({ withClient: this.#withClient, path, pageSize: PAGE_SIZE }, follower, signal);
    if (this.#isEverywhere) return following;
    log('warning', `only Applications in the namespace ${this.#home} are watched, since RBAC allows no more`);
    await Promise.all([following, this.#untilAllowedEverywhere()]);
  }

  /** Calls `onChange` with the name of each AppProject that changes. */
  followProjects(onChange: (project: string) => void): Promise<void> {
    const follower: Follower = {
      onChange: (id, object) => {
        if (object) this.#projects.add(id);
        else this.#projects.delete(id);
        onChange(id.slice(id.indexOf('/') + 1));
      },
      onListed: () => {
        if (this.#projects.size > 0) return;
        log('warning', `the namespace ${this.#home} holds no AppProject, so no record of reads is removed`, {
          next: 'Set argocd.namespace to where Argo CD runs. Until then, Applications there are not refreshed.',
        });
      },
      onError: (error) => this.context.telemetry.failed('cannot watch AppProjects', error),
    };
    const collection = { withClient: this.#withClient, path: pathOf(APP_PROJECTS, this.#home), isMetadataOnly: true };
    return follow(collection, follower, this.context.signal);
  }

  readonly #withClient = <Result>(action: (client: KubernetesClient) => Promise<Result>): Promise<Result> =>
    this.context.sessions.own(action);

  async #mayListEverywhere(): Promise<boolean> {
    const path = `${pathOf(APPLICATIONS)}?limit=1`;
    return (await this.#withClient((client) => client.send('GET', path, undefined, [403]))).status !== 403;
  }

  /** Ends the term, so that the next one sees all namespaces. */
  async #untilAllowedEverywhere(): Promise<void> {
    const { signal } = this.context;
    do await pause(RETRY_ALL_NAMESPACES_MS, signal);
    while (!signal.aborted && !(await this.#mayListEverywhere().catch(() => false)));
    throw new PurserError('settings', 'RBAC now allows watching Applications in all namespaces', 'Nothing.');
  }
}
