// Watches on Kubernetes objects, as the project. They carry only metadata, and only say when to check a source.
// One watch serves a kind in a namespace. Where RBAC refuses that, each object gets its own; failing that, it is polled.

import type { KubernetesClient } from '../../access/kubernetes/client.ts';
import { follow } from '../../access/kubernetes/follow.ts';
import { pathOf } from '../../access/kubernetes/resources.ts';
import type { Scope } from '../../access/projects/pool.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { memo } from '../../lib/memo.ts';
import { pause, sharedController } from '../../lib/time.ts';
import { log } from '../monitoring.ts';
import type { Context } from './context.ts';
import type { Source } from './source.ts';

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 5000;
const INTERVALS_AFTER_DENIAL = 20;
const PAGE_SIZE = 500;

/** An empty name stands for a list. */
export interface Place {
  cluster?: string;
  apiVersion: string;
  kind: string;
  namespace: string;
  name: string;
}

export class ObjectFeeds {
  readonly #feeds = new Map<string, Feed>();
  readonly #live = new WeakMap<Source, Feed>();

  constructor(private readonly context: Context) {}

  /** Whether a change would be reported. */
  covers(source: Source): boolean {
    return this.#live.get(source)?.isLive ?? false;
  }

  /** Returns the function that ends it. */
  add(source: Source, place: Place): () => void {
    const leaves: (() => void)[] = [];
    const join = (name: string, onDenied: () => void): void => {
      const wanted = { ...place, name };
      const id = JSON.stringify([source.scope, place.cluster, place.apiVersion, place.kind, place.namespace, name]);
      const feed = memo(this.#feeds, id, () => new Feed(source.scope, wanted, this.context));
      this.#live.set(source, feed);
      leaves.push(() => feed.remove(source, place.name) && this.#feeds.delete(id));
      feed.add(source, place.name, onDenied);
    };
    join('', () => {
      if (place.name === '') return;
      // Leaving at once would have the next source ask for the whole namespace again.
      if (leaves.length === 1) join(place.name, () => undefined);
    });
    return () => {
      for (const leave of leaves) leave();
    };
  }
}

class Feed {
  isLive = false;
  #isDenied = false;
  /** By the name of the object; each with what to do if the watch is denied. */
  readonly #members = new Map<string, Map<Source, () => void>>();
  readonly #controller = sharedController();
  readonly #stop = (): void => this.#controller.abort();

  constructor(
    private readonly scope: Scope,
    private readonly place: Place,
    private readonly context: Context,
  ) {
    context.signal.addEventListener('abort', this.#stop);
    if (!context.signal.aborted) void this.#run();
  }

  add(source: Source, name: string, onDenied: () => void): void {
    memo(this.#members, name, () => new Map()).set(source, onDenied);
    if (this.#isDenied) onDenied();
  }

  /** True if that was the last one, and the watch has ended. */
  remove(source: Source, name: string): boolean {
    this.#members.get(name)?.delete(source);
    if (this.#members.get(name)?.size === 0) this.#members.delete(name);
    if (this.#members.size > 0) return false;
    this.context.signal.removeEventListener('abort', this.#stop);
    this.#stop();
    return true;
  }

  async #run(): Promise<void> {
    const { signal } = this.#controller;
    const { kind, namespace, name } = this.place;
    const facts = { project: this.scope.project, kind, namespace, name: name || undefined };
    for (let failures = 0; !signal.aborted; failures++) {
      const error = await this.#follow(signal).catch((thrown: unknown) => thrown);
      if (signal.aborted) return;
      const isDenied = error instanceof PurserError && error.code === 'denied';
      if (this.isLive) failures = 0;
      this.isLive = false;
      if (!isDenied) this.context.telemetry.failed('cannot watch, so polling', error, facts);
      else if (!this.#isDenied) log('warning', 'the project may not list and watch this', facts);
      this.#isDenied = isDenied;
      if (isDenied) for (const [, onDenied] of this.#all()) onDenied();
      const soon = Math.min(FIRST_PAUSE_MS * 2 ** failures, LONGEST_PAUSE_MS);
      // A restarting API server denies everyone for a moment, so only a repeated denial earns a long pause.
      await pause(isDenied && failures > 1 ? this.context.intervalMs * INTERVALS_AFTER_DENIAL : soon, signal);
    }
  }

  /** Ends at the first failure: polling must take over, and what follows starts with a check of everything. */
  async #follow(signal: AbortSignal): Promise<void> {
    const { cluster, apiVersion, kind, namespace, name } = this.place;
    const withClient = <Result>(action: (client: KubernetesClient) => Promise<Result>): Promise<Result> =>
      this.context.sessions.as(this.scope, async (session) => action(await session.client(cluster)));
    const resource = await withClient((client) => client.resourceOf(apiVersion, kind));
    if (!resource) throw new PurserError('absent', `the cluster does not serve ${kind}`, 'Install its definition.');

    const collection = {
      withClient,
      path: pathOf(resource, namespace),
      query: name ? { fieldSelector: `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}` } : undefined,
      isMetadataOnly: true,
      pageSize: PAGE_SIZE,
    };
    const onChange = (id: string): void => {
      const names = this.isLive ? [id.slice(id.indexOf('/') + 1), ''] : [];
      for (const source of names.flatMap((each) => [...(this.#members.get(each)?.keys() ?? [])]))
        source.check('urgent');
    };
    const onWatching = (): void => {
      if (!this.isLive) for (const [source] of this.#all()) source.check('routine');
      this.isLive = true;
      this.#isDenied = false;
    };
    const onError = (error: PurserError): never => {
      throw error;
    };
    await follow(collection, { onChange, onWatching, onError }, signal);
  }

  #all(): [Source, () => void][] {
    return [...this.#members.values()].flatMap((members) => [...members]);
  }
}
