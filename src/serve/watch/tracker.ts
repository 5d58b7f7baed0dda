// One application's record of reads: which sources it depends on, and carrying out what `decide` says.

import { argoCdNamespace } from '../../access/projects/project.ts';
import type { Owner } from '../../access/state/store.ts';
import { type ApplicationSummary, applicationId, readApplication } from '../../render/reads/application.ts';
import { type Ages, agesOf, markOfAges } from '../../render/reads/fingerprints.ts';
import type { Read, ReadsRecord } from '../../render/reads/record.ts';
import { ABSENT, canChange, isDormant, type LoadedRecord, loadRecord, saveRecord } from '../../render/reads/record.ts';
import { LedgerSession } from '../../render/stable/ledger/session.ts';
import { log } from '../monitoring.ts';
import { announceChange, requestRefresh, requestSync } from './argocd.ts';
import type { Context } from './context.ts';
import { decide, refreshType, type Step } from './decide.ts';
import type { Pacer } from './pacer.ts';
import type { Source } from './source.ts';
import type { Sources } from './sources.ts';

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 60_000;

export interface Tracking extends Context {
  sources: Sources;
  /** For requests to Argo CD. */
  pacer: Pacer;
  /** As the watches last showed them. */
  applicationOf: (owner: Owner) => ApplicationSummary | undefined;
  agesOf: (owner: Owner) => Map<string, Ages> | undefined;
}

interface Link {
  source: Source;
  /** What the record says of the read, and since when. Only a check that began later can contradict it. */
  claim: string;
  since: number;
}

export class Tracker {
  readonly #links = new Map<string, Link>();
  /** The epoch of the last refresh that is known to have reached the Application. */
  #requested: string | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isActing = false;
  #hasNews = false;
  #failures = 0;
  #isStopped = false;

  constructor(
    readonly owner: Owner,
    public record: ReadsRecord,
    private readonly context: Tracking,
  ) {}

  /** Call when anything about the application has changed. It costs no request unless there is something to do. */
  readonly review = (): void => {
    this.#hasNews = this.#isActing;
    if (this.#isActing || this.#isStopped || this.context.signal.aborted) return;
    try {
      const application = this.context.applicationOf(this.owner);
      const step = this.#decide(this.record, application, this.context.agesOf(this.owner));
      if (step.action === 'wait') this.#reviewAt(step.until);
      else void this.#act(step.action === 'refresh');
    } catch (error) {
      this.context.telemetry.failed('cannot follow the record of reads', error, this.owner);
    }
  };

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
    this.#link([]);
  }

  #decide(record: ReadsRecord, application: ApplicationSummary | undefined, ages: Map<string, Ages> | undefined): Step {
    const reads = application && !this.#isStopped ? Object.entries(record.reads) : [];
    this.#link(reads.filter(([, read]) => canChange(read) && !isDormant(read, application?.revisions ?? [])));
    if (!application) return { action: 'wait' };
    // An earlier leader's request, if it is still there.
    if (record.refresh && application.refresh === refreshType(record, record.refresh)) this.#requested = record.epoch;

    const currentMark = (name: string, read: Read): string | undefined => {
      if (read.subject.type !== 'generated') return this.#markOf(name, read);
      const own = ages?.get(read.subject.field);
      return own ? markOfAges(own) : ABSENT;
    };
    return decide({ record, application, currentMark, isRequested: this.#requested === record.epoch, now: Date.now() });
  }

  #markOf(name: string, read: Read): string | undefined {
    const link = this.#links.get(name);
    const mark = link?.source.marks.get(name);
    if (!link || (mark === read.mark && read.other === undefined)) return mark;
    if (mark !== undefined && link.source.checkedAt > link.since) return mark;
    if (mark !== undefined || read.other !== undefined) link.source.confirm();
    return undefined;
  }

  #link(reads: [string, Read][]): void {
    const { sources } = this.context;
    const before = new Map(this.#links);
    this.#links.clear();
    for (const [name, { subject, mark, other }] of reads) {
      if (subject.type === 'generated') continue;
      const [link, claim] = [before.get(name), other === undefined ? mark : `${mark} ${other}`];
      const source = link?.source ?? sources.join(this.owner.project, name, subject, this.review);
      this.#links.set(name, link?.claim === claim ? link : { source, claim, since: performance.now() });
    }
    const unused = new Set([...before.values()].map(({ source }) => source));
    for (const { source } of this.#links.values()) unused.delete(source);
    for (const source of unused) sources.leave(source, this.review);
  }

  #reviewAt(time: number | undefined): void {
    clearTimeout(this.#timer);
    this.#timer =
      time === undefined
        ? undefined
        : setTimeout(this.review, Math.max(0, Math.min(time - Date.now(), LONGEST_PAUSE_MS)));
  }

  async #act(isPaced: boolean): Promise<void> {
    const { pacer, signal, telemetry } = this.context;
    this.#isActing = true;
    try {
      if (isPaced) await pacer.turn(true);
      const until = await this.#actOnFreshFacts(isPaced);
      this.#failures = 0;
      this.#reviewAt(this.#hasNews ? Date.now() : until);
    } catch (error) {
      if (!signal.aborted) telemetry.failed('cannot roll out a change', error, this.owner);
      this.#reviewAt(Date.now() + FIRST_PAUSE_MS * 2 ** this.#failures++);
    }
    this.#isActing = false;
  }

  /** A watch may lag, so it never decides a write. Returns when to look again. */
  async #actOnFreshFacts(isPaced: boolean): Promise<number | undefined> {
    const { sessions } = this.context;
    const id = applicationId(this.owner.application, argoCdNamespace(sessions.settings));
    // In this order: once the Application shows that a refresh has ended, its renders are in the record.
    const application = await sessions.own((client) => readApplication(client, id));
    const loaded = await sessions.state((state) => loadRecord(state, this.owner));
    if (application?.project !== this.owner.project || loaded.version === undefined) return undefined;
    const hasLedger = Object.values(loaded.record.reads).some(({ subject }) => subject.type === 'generated');
    const session = hasLedger ? await sessions.state((state) => LedgerSession.load(state, this.owner)) : undefined;

    const step = this.#decide(loaded.record, application, session && agesOf(session.ledger));
    if (step.action === 'wait' || this.context.signal.aborted) return step.action === 'wait' ? step.until : undefined;
    if (step.action === 'refresh' && !isPaced)
      return this.context.pacer.turn(true).then(() => this.#actOnFreshFacts(true));
    const isDone = await this.#carryOut(step, application, { record: step.record, version: loaded.version });
    return isDone ? undefined : Date.now();
  }

  /** False if someone else was quicker. */
  async #carryOut(
    step: Exclude<Step, { action: 'wait' }>,
    application: ApplicationSummary,
    next: LoadedRecord,
  ): Promise<boolean> {
    const { sessions, telemetry } = this.context;
    if (step.action === 'arm') {
      if (!(await sessions.own((client) => requestSync(client, application)))) return false;
      telemetry.syncs.inc();
      log('info', 'sync requested', this.owner);
    }
    if (!(await sessions.state((state) => saveRecord(state, next)))) return false;
    if (step.action !== 'refresh') return true;

    const isRequested = await sessions.own((client) => requestRefresh(client, application, step.type));
    if (isRequested) {
      this.#requested = step.record.epoch;
      telemetry.refreshes.inc({ type: step.type });
      log('info', 'refresh requested', {
        ...this.owner,
        type: step.type,
        for: Object.keys(step.record.refresh?.wanted ?? {}),
      });
    }
    if (step.news.length > 0) {
      await sessions
        .own((client) => announceChange(client, application, step.news))
        .catch((error) => telemetry.failed('cannot create an Event', error));
    }
    return isRequested;
  }
}
