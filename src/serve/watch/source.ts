import { lookUp } from '../../access/projects/lookup.ts';
import type { Scope } from '../../access/projects/pool.ts';
import type { ProjectSession } from '../../access/projects/session.ts';
import { noCheckout } from '../../lib/files/repository.ts';
import { pause } from '../../lib/time.ts';
import type { Fingerprinter } from '../../render/reads/fingerprints.ts';
import type { LookupSubject, SecretSubject } from '../../render/reads/record.ts';
import { subjectName } from '../../render/reads/record.ts';
import { openStore } from '../../stores/registry.ts';
import type { Reader } from '../../stores/store.ts';
import type { SecretAddress } from '../../syntax/references/reference.ts';
import { log } from '../monitoring.ts';
import type { Context } from './context.ts';
import type { Pacer } from './pacer.ts';

const NO_CHECKOUT = noCheckout();
const SHORTEST_REST_MS = 100;
/** A list that never holds still may take this share of the time. */
const LIST_DUTY = 0.2;

export type Watchable = SecretSubject | LookupSubject;

export interface Checking extends Context {
  marks: Fingerprinter;
  pacer: Pacer;
}

/** One secret or object as one project sees it, however many applications read it. It keeps marks, never values. */
export class Source {
  /** Each is called when there is news. */
  readonly users = new Set<() => void>();
  /** The marks of the keys that are read, by name, as of `checkedAt`. */
  readonly marks = new Map<string, string>();
  /** When the last check that succeeded began. */
  checkedAt = Number.NEGATIVE_INFINITY;
  isFailing = false;
  readonly scope: Scope;
  readonly #subjects = new Map<string, Watchable>();
  #version: string | undefined;
  #isIssued: boolean | undefined;
  #wish: 'routine' | 'urgent' | undefined;
  #isChecking = false;
  #isAwaited = false;

  constructor(
    project: string,
    readonly subject: Watchable,
    private readonly context: Checking,
  ) {
    this.scope = subject.type === 'secret' ? { project, store: subject.store } : { project, cluster: subject.cluster };
  }

  include(name: string, subject: Watchable): void {
    if (!this.#subjects.has(name)) this.#subjects.set(name, subject);
  }

  /** Checks soon, and tells the users even if nothing has changed. */
  confirm(): void {
    if (this.#isAwaited || this.isFailing) return;
    this.#isAwaited = true;
    this.check('urgent');
  }

  /** Wishes that come together get one check. */
  check(wish: 'routine' | 'urgent'): void {
    if (this.#isIssued || this.#wish === 'urgent' || this.#wish === wish) return;
    this.#wish = wish;
    if (!this.#isChecking) void this.#queue();
  }

  async #queue(): Promise<void> {
    const { pacer, signal } = this.context;
    await pacer.turn(this.#wish === 'urgent');
    if (!this.#wish || this.#isChecking || this.users.size === 0 || signal.aborted) return;
    this.#wish = undefined;
    this.#isChecking = true;
    const startedAt = performance.now();
    await this.#check(startedAt);
    const isList = this.subject.type === 'lookup' && this.subject.name === '';
    await pause(Math.max(SHORTEST_REST_MS, isList ? (performance.now() - startedAt) / LIST_DUTY : 0), signal);
    this.#isChecking = false;
    if (this.#wish) void this.#queue();
  }

  async #check(startedAt: number): Promise<void> {
    const { sessions, telemetry, signal } = this.context;
    const store = this.scope.store ?? 'lookup';
    const facts = { project: this.scope.project, source: nameOfSource(this.subject) };
    const isAwaited = this.#isAwaited || this.isFailing;
    this.#isAwaited = false;
    let fresh: Map<string, string> | undefined;
    try {
      fresh = await sessions.as(this.scope, (session) => this.#read(session));
    } catch (error) {
      if (signal.aborted) return;
      this.isFailing = true;
      telemetry.checks.inc({ store, result: 'failed' });
      return telemetry.failed('cannot check for a change', error, facts);
    }
    if (this.isFailing) log('info', 'can check for changes again', facts);
    this.isFailing = false;
    this.checkedAt = startedAt;
    telemetry.checks.inc({ store, result: fresh ? 'read' : 'version' });
    const news = [...(fresh ?? [])].filter(([name, mark]) => this.marks.get(name) !== mark);
    for (const [name, mark] of news) this.marks.set(name, mark);
    if (news.length > 0 || isAwaited) for (const notify of [...this.users]) notify();
  }

  /** Undefined if there was no need to read. */
  async #read(session: ProjectSession): Promise<Map<string, string> | undefined> {
    const { subject, context } = this;
    if (subject.type === 'lookup') {
      const answer = await lookUp(await session.client(subject.cluster), session.settings, subject);
      return new Map([[subjectName(subject), context.marks.markOfLookup(subject.name, answer)]]);
    }

    const [store, address] = [await openStore(session, subject.store).store(), subject as SecretAddress];
    // A path that was absent or denied may turn out to be of any kind, so this is asked until it has been read.
    if (this.#isIssued === undefined && (await store.issuesCredentials?.(address))) this.#isIssued = true;
    if (this.#isIssued) return undefined;
    const version = await store.versionOf?.(address);
    if (version !== undefined && version === this.#version && this.marks.size === this.#subjects.size) return undefined;

    const answer = await store.read(address, freshReader(session));
    if ('content' in answer) this.#isIssued = answer.nature === 'issued';
    this.#version = version;
    return new Map(
      [...this.#subjects].map(([name, each]) => [name, context.marks.markOfSecret(each as SecretSubject, answer)]),
    );
  }
}

/** The name of the whole secret, without a key. */
export function nameOfSource(subject: Watchable): string {
  return subjectName(subject.type === 'secret' ? { ...subject, key: [] } : subject);
}

/** A check has no application and no checkout, and must never be answered from an earlier read. */
function freshReader(session: ProjectSession): Reader {
  return {
    cached: (_id, fetch) => fetch(),
    repository: NO_CHECKOUT,
    readFile: async () => undefined,
    destination: {},
    client: (cluster) => session.client(cluster),
  };
}
