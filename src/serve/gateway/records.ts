// The gateway's side of rotation: each call updates its record of reads, and learns from it when the cache is too old.
import { LRUCache } from 'lru-cache';
import { SessionPool } from '../../access/projects/pool.ts';
import type { Settings } from '../../access/settings/schema.ts';
import { once } from '../../lib/memo.ts';
import type { Environment } from '../../lib/process/run.ts';
import type { RenderContext } from '../../render/context.ts';
import { Fingerprinter } from '../../render/reads/fingerprints.ts';
import { loadRecord } from '../../render/reads/record.ts';
import type { OpenRecord } from '../../render/reads/recorder.ts';
import { isRecorded } from '../../render/reads/recorder.ts';

/** A call goes on without its record rather than wait long for it. */
const TIMEOUT_SECONDS = 3;
const KEY_LIFETIME_MS = 30_000;
const REMEMBERED_READS = 100_000;

/** One call's record, which is fetched when it is first needed. */
export interface CallRecord {
  open: () => Promise<OpenRecord>;
  /** Runs a read, and tells it whether to go past the cache. */
  guard: <Answer>(key: string, read: (isStale: boolean) => Promise<Answer>) => Promise<Answer>;
}

export class Records {
  readonly #sessions: SessionPool;
  /** The epoch under which each application last fetched each secret. */
  readonly #epochs = new LRUCache<string, string>({ max: REMEMBERED_READS });
  #key: { fingerprinter: Fingerprinter; until: number } | undefined;

  constructor(settings: Settings, env: Environment) {
    this.#sessions = new SessionPool({ ...settings, timeoutSeconds: TIMEOUT_SECONDS }, env);
  }

  of(context: RenderContext): CallRecord {
    const application = context.application.name ?? '';
    const open = once(async () => {
      const owner = { project: context.session.project, application };
      const withState: OpenRecord['withState'] = (action) => this.#sessions.state(action);
      const [fingerprinter, loaded] = await Promise.all([
        this.#fingerprinter(),
        withState((state) => loadRecord(state, owner)),
      ]);
      return { withState, fingerprinter, loaded };
    });

    // `watch` starts a new epoch before it asks for a refresh, so every replica fetches anew, whichever is asked.
    const guard: CallRecord['guard'] = async (key, read) => {
      if (!isRecorded(context)) return read(false);
      const opened = await open().catch(() => undefined);
      const [id, epoch] = [`${application} ${key}`, opened?.loaded.record.epoch];
      const answer = await read(!opened || (epoch !== undefined && this.#epochs.get(id) !== epoch));
      if (epoch !== undefined) this.#epochs.set(id, epoch);
      return answer;
    };
    return { open, guard };
  }

  async #fingerprinter(): Promise<Fingerprinter> {
    if (!this.#key || this.#key.until < Date.now())
      this.#key = {
        fingerprinter: await this.#sessions.state(Fingerprinter.open),
        until: Date.now() + KEY_LIFETIME_MS,
      };
    return this.#key.fingerprinter;
  }
}
