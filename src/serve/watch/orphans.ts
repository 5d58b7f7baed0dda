// Removes the records of reads whose Application is gone, or was never created. Ledgers are never touched.

import { log } from '../monitoring.ts';
import type { Applications } from './applications.ts';
import type { Term } from './term.ts';
import type { Tracker } from './tracker.ts';

/** Argo CD renders a new Application before it creates it. */
const INTERVALS_OF_GRACE = 10;
const ARGO_CD_CACHE_MS = 24 * 60 * 60_000;

export class Orphans {
  readonly #removeAt = new WeakMap<Tracker, number>();
  /** When the record of each plugin application was removed, oldest first. */
  readonly #removed = new Map<string, number>();
  readonly #restoring = new Set<string>();

  constructor(
    private readonly applications: Applications,
    private readonly term: Term,
  ) {}

  /** Removes the record if it has been without its Application for long enough, or at once if that `wasDeleted`. */
  review(tracker: Tracker, wasDeleted = false): void {
    const { project, application } = tracker.owner;
    if (this.applications.get(application)?.project === project || !this.applications.isInSight(application)) {
      this.#removeAt.delete(tracker);
      return;
    }
    const grace = wasDeleted ? 0 : INTERVALS_OF_GRACE * this.term.intervalMs;
    const removeAt = Math.min(this.#removeAt.get(tracker) ?? Number.POSITIVE_INFINITY, Date.now() + grace);
    this.#removeAt.set(tracker, removeAt);
    if (removeAt > Date.now()) return;
    this.#removeAt.delete(tracker);
    this.#remove(tracker).catch((error) =>
      this.term.telemetry.failed('cannot remove a record of reads', error, tracker.owner),
    );
  }

  /**
   * Gets a removed record written again if its Application is back, or has moved to another project. That takes a
   * hard refresh: Argo CD would otherwise take the plugin's output from its cache, and no render would leave a record.
   */
  async restore(application: string): Promise<void> {
    const { sessions, telemetry, refreshLimiter } = this.term;
    const summary = this.#removed.has(application) ? this.applications.get(application) : undefined;
    if (!summary?.reconciledAt || summary.refresh !== undefined || this.#restoring.has(application)) return;
    this.#restoring.add(application);
    await refreshLimiter.turn();
    try {
      const stored = await sessions.state((state) =>
        state.get({ kind: 'reads', project: summary.project, application }),
      );
      if (stored || (await this.applications.requestRefresh(summary, 'hard'))) this.#removed.delete(application);
    } catch (error) {
      telemetry.failed('cannot refresh', error, { application });
    }
    this.#restoring.delete(application);
  }

  /** Tries again where a request has failed. */
  restoreAll(): void {
    for (const application of this.#removed.keys()) void this.restore(application);
  }

  async #remove({ owner, record }: Tracker): Promise<void> {
    const { sessions, refreshLimiter } = this.term;
    const key = { kind: 'reads', ...owner } as const;
    await refreshLimiter.turn();
    const stored = await sessions.state((state) => state.get(key));
    if (!stored || (await this.applications.read(owner))) return;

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
