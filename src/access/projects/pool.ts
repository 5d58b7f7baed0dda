import type { Environment } from '../../lib/process/run.ts';
import { sharedController } from '../../lib/time.ts';
import type { KubernetesClient } from '../kubernetes/client.ts';
import type { Settings } from '../settings/schema.ts';
import type { StateStore } from '../state/store.ts';
import { ProjectSession } from './session.ts';

/** A ServiceAccount's token lasts ten minutes. */
const LIFETIME_MS = 8 * 60_000;
const SHORTEST_LIFE_MS = 1000;
const DEFAULT_TIMEOUT_SECONDS = 20;

/** Each scope has its own session, so that a store or a cluster that hangs holds up no other. */
export interface Scope {
  /** Absent for Purser's own account. */
  project?: string;
  store?: string;
  cluster?: string;
}

interface Kept {
  session: ProjectSession;
  controller: AbortController;
  hasFailed: boolean;
}

/**
 * The sessions of a command that runs for good. A session keeps its tokens, and a failed login too, so it is replaced
 * when it is old or something in it has failed.
 */
export class SessionPool {
  readonly #current = new Map<string, Kept>();
  readonly #timeoutMs: number;

  constructor(
    readonly settings: Settings,
    private readonly env: Environment,
    private readonly lifetimeMs = LIFETIME_MS,
  ) {
    this.#timeoutMs = (settings.timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS) * 1000;
  }

  /** Runs `action` with the scope's session, which is ended if that takes too long. */
  async as<Result>(scope: Scope, action: (session: ProjectSession) => Promise<Result>): Promise<Result> {
    const kept = this.#take(scope);
    const timer = setTimeout(() => kept.controller.abort(), this.#timeoutMs);
    try {
      return await action(kept.session);
    } catch (error) {
      kept.hasFailed = true;
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Runs `action` as Purser's own account in the management cluster. */
  own<Result>(action: (client: KubernetesClient) => Promise<Result>): Promise<Result> {
    return this.as({}, async (session) => action(await session.ownClient()));
  }

  state<Result>(action: (state: StateStore) => Promise<Result>): Promise<Result> {
    return this.as({}, async (session) => action(await session.state()));
  }

  /** Ends every request that is under way. */
  stop(): void {
    for (const { controller } of this.#current.values()) controller.abort();
  }

  #take({ project, store, cluster }: Scope): Kept {
    const key = JSON.stringify([project, store, cluster]);
    const old = this.#current.get(key);
    if (old) {
      const age = performance.now() - old.session.openedAt;
      if (
        !old.controller.signal.aborted &&
        age < (old.hasFailed ? SHORTEST_LIFE_MS : Math.min(this.lifetimeMs, LIFETIME_MS))
      )
        return old;
      // What still runs in the old session has its time to finish.
      setTimeout(() => old.controller.abort(), this.#timeoutMs).unref();
    }
    const controller = sharedController();
    const session = new ProjectSession(this.settings, project, this.env, controller.signal);
    const kept = { session, controller, hasFailed: false };
    this.#current.set(key, kept);
    return kept;
  }
}
