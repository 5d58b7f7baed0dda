// One term as the leader. It starts from what is stored, and keeps nothing that a successor would need.

import { followState } from '../../access/state/follow.ts';
import { type Owner, type RecordKey, type StoredRecord, stateError } from '../../access/state/store.ts';
import { pause } from '../../lib/time.ts';
import { type ApplicationSummary, readApplication } from '../../render/reads/application.ts';
import { type Ages, agesOf, Fingerprinter } from '../../render/reads/fingerprints.ts';
import { parseRecord } from '../../render/reads/record.ts';
import { parseLedger } from '../../render/stable/ledger/parse.ts';
import { log } from '../monitoring.ts';
import { Applications } from './applications.ts';
import { requestRefresh } from './argocd.ts';
import type { Context } from './context.ts';
import { Orphans } from './orphans.ts';
import { Pacer } from './pacer.ts';
import { Sources } from './sources.ts';
import type { Census } from './telemetry.ts';
import { Tracker, type Tracking } from './tracker.ts';

export class Leader {
  readonly #trackers = new Map<string, Tracker>();
  readonly #ages = new Map<string, Map<string, Ages>>();
  readonly #unlisted = new Set(['applications', 'ledger', 'reads']);
  readonly #applications: Applications;
  readonly #orphans: Orphans;
  readonly #pacer: Pacer;

  constructor(private readonly context: Context) {
    this.#pacer = new Pacer(context.refreshesPerSecond);
    this.#applications = new Applications(context);
    this.#orphans = new Orphans(this.#applications, this.#pacer, context);
  }

  get isReady(): boolean {
    return this.#unlisted.size === 0;
  }

  /** Runs until the context's signal fires, or throws if the term must start over. */
  async run(): Promise<void> {
    const { context } = this;
    const checks = new Pacer(context.checksPerSecond);
    context.signal.addEventListener('abort', () => {
      for (const part of [checks, this.#pacer, ...this.#trackers.values(), context.sessions]) part.stop();
      context.telemetry.census = undefined;
    });
    const marks = await context.sessions.state(Fingerprinter.open);
    if (context.signal.aborted) return;
    const sources = new Sources({ ...context, marks, pacer: checks });
    const tracking: Tracking = {
      ...context,
      sources,
      pacer: this.#pacer,
      applicationOf: (owner) => this.#applicationOf(owner),
      agesOf: (owner) => this.#ages.get(keyOf(owner)),
    };
    context.telemetry.census = () => ({ applications: this.#census(), sources: sources.census() });

    await Promise.all([
      this.#applications.follow(
        (name, before) => this.#onApplication(name, before),
        () => this.#onListed('applications'),
      ),
      this.#applications.followProjects((project) => this.#onProject(project)),
      this.#followState('reads', (owner, stored) => this.#onRecord(owner, stored, tracking)),
      this.#followState('ledger', (owner, stored) => this.#onLedger(owner, stored)),
      this.#keepTime(marks),
    ]);
  }

  #followState(
    kind: RecordKey['kind'],
    apply: (owner: Owner, stored: StoredRecord | undefined) => void,
  ): Promise<void> {
    const { sessions, telemetry, signal } = this.context;
    const onChange = (owner: Owner, stored: StoredRecord | undefined): void => {
      try {
        apply(owner, stored);
      } catch (error) {
        telemetry.failed('cannot read a record', error, { kind, ...owner });
      }
    };
    const onError = (error: unknown): void => telemetry.failed('cannot watch the state', error);
    const follower = { onChange, onError, onListed: () => this.#onListed(kind) };
    return followState(sessions.settings, (action) => sessions.own(action), kind, follower, signal);
  }

  /** Certificates fall due, and orphans expire, without any event. */
  async #keepTime(marks: Fingerprinter): Promise<void> {
    const { intervalMs, sessions, signal } = this.context;
    for (await pause(intervalMs, signal); !signal.aborted; await pause(intervalMs, signal)) {
      this.#reviewAll();
      this.#orphans.recallAll();
      const current = await sessions.state(Fingerprinter.open).catch(() => marks);
      if (current.of('') !== marks.of('')) throw stateError('the key for fingerprints has been replaced', 'Nothing.');
    }
  }

  #onListed(what: string): void {
    const isFirst = this.#unlisted.delete(what);
    if (!isFirst) log('info', 'listed again, since the watch had expired', { what });
    if (!isFirst || !this.isReady) return;
    this.#reviewAll();
    log('info', 'watching', { applications: this.#trackers.size });
  }

  #reviewAll(): void {
    for (const tracker of this.isReady ? this.#trackers.values() : []) {
      tracker.review();
      this.#orphans.review(tracker);
    }
  }

  #onRecord(owner: Owner, stored: StoredRecord | undefined, tracking: Tracking): void {
    const key = keyOf(owner);
    const record = stored && parseRecord(stored.text);
    if (!record) {
      this.#trackers.get(key)?.stop();
      this.#trackers.delete(key);
      if (stored) throw stateError('the record of reads is damaged', 'A hard refresh of the application replaces it.');
      void this.#orphans.recall(owner.application);
      return;
    }
    const tracker = this.#trackers.get(key) ?? new Tracker(owner, record, tracking);
    this.#trackers.set(key, tracker);
    tracker.record = record;
    tracker.review();
  }

  #onLedger(owner: Owner, stored: StoredRecord | undefined): void {
    if (stored) this.#ages.set(keyOf(owner), agesOf(parseLedger(stored.text, owner.application)));
    else this.#ages.delete(keyOf(owner));
    this.#trackers.get(keyOf(owner))?.review();
  }

  #onApplication(application: string, before: ApplicationSummary | undefined): void {
    if (!this.isReady) return;
    const project = this.#applications.get(application)?.project;
    if (project) this.#trackers.get(keyOf({ project, application }))?.review();
    const former =
      before && before.project !== project && this.#trackers.get(keyOf({ project: before.project, application }));
    if (former) {
      former.review();
      this.#orphans.review(former, true);
    }
    void this.#orphans.recall(application);
  }

  /** A sync window may have been lifted. Argo CD would notice only at its next periodic comparison. */
  #onProject(project: string): void {
    const { sessions, telemetry } = this.context;
    const nudge = async ({ application }: Owner): Promise<void> => {
      await this.#pacer.turn();
      await sessions.own(async (client) => {
        const view = await readApplication(client, this.#applications.idOf(application));
        if (view && !view.lastOperation && view.refresh === undefined) await requestRefresh(client, view, 'normal');
      });
    };
    for (const { owner, record } of this.#trackers.values()) {
      if (owner.project === project && record.sync === 'armed')
        nudge(owner).catch((error) => telemetry.failed('cannot refresh', error, owner));
    }
  }

  /** Nothing is decided until everything has been listed. */
  #applicationOf({ project, application }: Owner): ApplicationSummary | undefined {
    const view = this.isReady ? this.#applications.get(application) : undefined;
    return view?.project === project ? view : undefined;
  }

  #census(): Census['applications'] {
    const counts = { nothing: 0, refresh: 0, sync: 0 };
    for (const { record } of this.#trackers.values())
      counts[record.refresh ? 'refresh' : record.sync ? 'sync' : 'nothing']++;
    return counts;
  }
}

function keyOf({ project, application }: Owner): string {
  return `${project}/${application}`;
}
