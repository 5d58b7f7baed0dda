// Records of reads whose Application is gone, or never came to be. Ledgers are never touched.

import { readApplication } from '../../render/reads/application.ts';
import { log } from '../monitoring.ts';
import type { Applications } from './applications.ts';
import { requestRefresh } from './argocd.ts';
import type { Context } from './context.ts';
import type { Pacer } from './pacer.ts';
import type { Tracker } from './tracker.ts';

/** Argo CD renders a new Application before it creates it. */
const INTERVALS_OF_GRACE = 10;
const ARGO_CD_CACHE_MS = 24 * 60 * 60_000;

export class Orphans {
  readonly #removeAt = new WeakMap<Tracker, number>();
  /** When the record of each plugin application was removed, oldest first. */
  readonly #removed = new Map<string, number>();
  readonly #recalling = new Set<string>();

  constructor(
    private readonly applications: Applications,
    private readonly pacer: Pacer,
    private readonly context: Context,
  ) {}

  /** Removes the record if it has been without its Application for long enough, or at once if that `wasDeleted`. */
  review(tracker: Tracker, wasDeleted = false): void {
    const { project, application } = tracker.owner;
    if (this.applications.get(application)?.project === project || !this.applications.isInSight(application)) {
      this.#removeAt.delete(tracker);
      return;
    }
    const grace = wasDeleted ? 0 : INTERVALS_OF_GRACE * this.context.intervalMs;
    const removeAt = Math.min(this.#removeAt.get(tracker) ?? Number.POSITIVE_INFINITY, Date.now() + grace);
    const isDue = removeAt <= Date.now();
    if (isDue) this.#removeAt.delete(tracker);
    else this.#removeAt.set(tracker, removeAt);
    if (isDue)
      this.#remove(tracker).catch((error) =>
        this.context.telemetry.failed('cannot remove a record of reads', error, tracker.owner),
      );
  }

  /**
   * An Application that comes back, or moves to another project, gets a plugin's output from Argo CD's cache, and
   * so leaves no record. A hard refresh has it rendered.
   */
  async recall(application: string): Promise<void> {
    const { sessions, telemetry } = this.context;
    const view = this.#removed.has(application) ? this.applications.get(application) : undefined;
    if (!view?.reconciledAt || view.refresh !== undefined || this.#recalling.has(application)) return;
    this.#recalling.add(application);
    await this.pacer.turn();
    try {
      const stored = await sessions.state((state) => state.get({ kind: 'reads', project: view.project, application }));
      if (stored || (await sessions.own((client) => requestRefresh(client, view, 'hard'))))
        this.#removed.delete(application);
    } catch (error) {
      telemetry.failed('cannot refresh', error, { application });
    }
    this.#recalling.delete(application);
  }

  /** Makes up for a request that failed. */
  recallAll(): void {
    for (const application of this.#removed.keys()) void this.recall(application);
  }

  async #remove({ owner, record }: Tracker): Promise<void> {
    const { sessions } = this.context;
    const key = { kind: 'reads', ...owner } as const;
    await this.pacer.turn();
    const stored = await sessions.state((state) => state.get(key));
    const view = await sessions.own((client) => readApplication(client, this.applications.idOf(owner.application)));
    if (!stored || view?.project === owner.project) return;

    for (const [name, at] of this.#removed) {
      if (Date.now() - at < ARGO_CD_CACHE_MS) break;
      this.#removed.delete(name);
    }
    if (Object.values(record.reads).some(({ isCached }) => isCached)) this.#removed.set(owner.application, Date.now());
    if (await sessions.state((state) => state.delete(key, stored.version)))
      log('warning', 'record of reads removed: its Application was not found', {
        ...owner,
        lookedFor: this.applications.idOf(owner.application),
        next: 'If it exists, correct argocd.namespace in the settings, and refresh it hard.',
      });
  }
}
