import { pause } from '../../lib/time.ts';
import type { LookupSubject, SecretSubject } from '../../render/reads/format.ts';
import type { Marks } from '../../render/reads/marks.ts';
import type { Identity, Scope } from '../../render/reads/sessions.ts';
import { nameOf } from '../../render/reads/subject.ts';
import { LiveCluster } from '../../render/stable/live.ts';
import type { Address } from '../../syntax/references/reference.ts';
import { log } from '../monitoring.ts';
import type { Context } from './context.ts';
import type { Pacer } from './pacer.ts';

const SHORTEST_REST_MS = 100;
/** A list that never holds still may take this share of the time. */
const LIST_DUTY = 0.2;

export type Watchable = SecretSubject | LookupSubject;

export interface Checking extends Context {
  marks: Marks;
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
    const { identities, telemetry, signal } = this.context;
    const store = this.scope.store ?? 'lookup';
    const facts = { project: this.scope.project, source: nameOfSource(this.subject) };
    const isAwaited = this.#isAwaited || this.isFailing;
    this.#isAwaited = false;
    let fresh: Map<string, string> | undefined;
    try {
      fresh = await identities.as(this.scope, (identity) => this.#read(identity));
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
  async #read(identity: Identity): Promise<Map<string, string> | undefined> {
    const { subject, context } = this;
    if (subject.type === 'lookup') {
      const answer = await new LiveCluster(identity.context).get(subject);
      return new Map([[nameOf(subject), context.marks.ofLookup(subject.name, answer)]]);
    }

    const [store, address] = [await identity.store(), subject as Address];
    // A path that was absent or denied may turn out to be of any kind, so this is asked until it has been read.
    if (this.#isIssued === undefined && (await store.issuesCredentials?.(address))) this.#isIssued = true;
    if (this.#isIssued) return undefined;
    const version = await store.versionOf?.(address);
    if (version !== undefined && version === this.#version && this.marks.size === this.#subjects.size) return undefined;

    // A read that is under way for another spelling of the path may be older than the version.
    store.forget?.();
    const answer = await store.read(address).finally(() => store.forget?.());
    if ('content' in answer) this.#isIssued = answer.nature === 'issued';
    this.#version = version;
    return new Map(
      [...this.#subjects].map(([name, each]) => [name, context.marks.ofSecret(each as SecretSubject, answer)]),
    );
  }
}

/** The name of the whole secret, without a key. */
export function nameOfSource(subject: Watchable): string {
  return nameOf(subject.type === 'secret' ? { ...subject, key: [] } : subject);
}
