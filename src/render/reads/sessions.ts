// Tenants and stores are made for one render: they keep their tokens, and their failures too. Here they are kept
// for some minutes, and replaced when they are old or have failed.

import type { KubernetesClient } from '../../access/kubernetes/client.ts';
import type { Settings } from '../../access/settings/schema.ts';
import { openState } from '../../access/state/open.ts';
import type { StateStore } from '../../access/state/store.ts';
import { noCheckout } from '../../lib/files/repository.ts';
import { once } from '../../lib/memo.ts';
import type { Environment } from '../../lib/process/run.ts';
import { sharedController } from '../../lib/time.ts';
import { openStore } from '../../stores/registry.ts';
import type { Store } from '../../stores/store.ts';
import { RenderContext } from '../context.ts';

/** A ServiceAccount's token lasts ten minutes. */
const LIFETIME_MS = 8 * 60_000;
const SHORTEST_LIFE_MS = 1000;
const DEFAULT_TIMEOUT_SECONDS = 20;
const NO_CHECKOUT = noCheckout();

/** Each scope has its own connections, so that one that hangs holds up no other. */
export interface Scope {
  /** Absent for Purser's own account. */
  project?: string;
  store?: string;
  /** What the context's `destination` is. */
  cluster?: string;
}

export class Identity {
  readonly context: RenderContext;
  readonly bornAt = performance.now();
  readonly controller = sharedController();
  hasFailed = false;
  readonly state = once(
    (): Promise<StateStore> => openState(this.context.settings, () => this.context.session.ownClient()),
  );
  #store: Store | undefined;

  constructor(
    settings: Settings,
    env: Environment,
    private readonly scope: Scope,
  ) {
    const application = { project: scope.project, caller: 'person', options: { cluster: scope.cluster } } as const;
    this.context = RenderContext.open(settings, application, env, this.controller.signal);
  }

  /** The scope's store. One that cannot forget its reads is opened anew. */
  async store(): Promise<Store> {
    if (this.#store?.forget) return this.#store;
    const context = { context: this.context, repository: NO_CHECKOUT };
    const opened = await openStore(this.context.session.storeSettings(this.scope.store ?? ''), context);
    if (!this.#store?.forget) this.#store = opened;
    return this.#store;
  }
}

export class Identities {
  readonly #current = new Map<string, Identity>();
  readonly #timeoutMs: number;

  constructor(
    readonly settings: Settings,
    private readonly env: Environment,
  ) {
    this.#timeoutMs = (settings.timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS) * 1000;
  }

  /** Runs `action` within the time limit. */
  async as<Result>(scope: Scope, action: (identity: Identity) => Promise<Result>): Promise<Result> {
    const identity = this.#identity(scope);
    const timer = setTimeout(() => identity.controller.abort(), this.#timeoutMs);
    try {
      return await action(identity);
    } catch (error) {
      identity.hasFailed = true;
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Runs `action` as Purser's own account in the management cluster. */
  own<Result>(action: (client: KubernetesClient) => Promise<Result>): Promise<Result> {
    return this.as({}, async ({ context }) => action(await context.session.ownClient()));
  }

  state<Result>(action: (state: StateStore) => Promise<Result>): Promise<Result> {
    return this.as({}, async (identity) => action(await identity.state()));
  }

  /** Ends every request that is under way. */
  stop(): void {
    for (const { controller } of this.#current.values()) controller.abort();
  }

  #identity(scope: Scope): Identity {
    const key = JSON.stringify([scope.project, scope.store, scope.cluster]);
    const kept = this.#current.get(key);
    if (kept) {
      const age = performance.now() - kept.bornAt;
      if (!kept.controller.signal.aborted && age < (kept.hasFailed ? SHORTEST_LIFE_MS : LIFETIME_MS)) return kept;
      setTimeout(() => kept.controller.abort(), this.#timeoutMs).unref();
    }
    const identity = new Identity(this.settings, this.env, scope);
    this.#current.set(key, identity);
    return identity;
  }
}
