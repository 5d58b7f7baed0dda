import { createHmac, randomBytes } from 'node:crypto';
import { mayHaveSecrets, noSecretsFor } from '../../../access/projects/policy.ts';
import { type Owner, type StateStore, type StoredRecord, stateError } from '../../../access/state/store.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import { memo } from '../../../lib/memo.ts';
import type { RenderContext } from '../../context.ts';
import { type Ledger, type LedgerField, newLedger, type StoredValue } from './format.ts';
import { parseLedger } from './parse.ts';

/** An application's ledger, read once, changed in memory, and written only if nobody else has written since. */
export class LedgerSession {
  ledger: Ledger;
  /** One time for all that this session notes, so that what happened together can be told. */
  readonly now = new Date().toISOString();
  readonly #unchanged: string;
  readonly #digests = new Map<string, string>();

  private constructor(
    private readonly state: StateStore,
    private readonly owner: Owner,
    private readonly stored: StoredRecord | undefined,
  ) {
    const where = state.describe({ kind: 'ledger', ...owner });
    this.ledger = stored ? parseLedger(stored.text, where) : newLedger(owner);
    if (this.ledger.project !== owner.project || this.ledger.application !== owner.application) {
      throw stateError("the ledger is another application's", 'Use purser state move to carry a ledger over.').at(
        where,
      );
    }
    this.#unchanged = JSON.stringify(this.ledger);
  }

  static async open(context: RenderContext): Promise<LedgerSession> {
    const { application } = context;
    const { project } = context.session;
    if (!mayHaveSecrets(application)) throw noSecretsFor(application);
    if (!application.name)
      throw new PurserError(
        'identity',
        'generated values belong to an application, and none is named',
        'Pass --app NAME.',
      );
    if (context.session.isPerProject) await context.client();
    return LedgerSession.load(await context.session.state(), { project, application: application.name });
  }

  static async load(state: StateStore, owner: Owner): Promise<LedgerSession> {
    return new LedgerSession(state, owner, await state.get({ kind: 'ledger', ...owner }));
  }

  get exists(): boolean {
    return this.stored !== undefined;
  }

  /** Tells texts apart without letting anyone who lacks the ledger test a guess. */
  fingerprint(...parts: (string | Buffer)[]): string {
    const hmac = createHmac('sha256', this.ledger.salt);
    for (const part of parts) hmac.update(`${part.length}:`).update(part);
    return hmac.digest('base64url').slice(0, 22);
  }

  /** A short fingerprint, for the many small clues in a ledger. */
  readonly digest = (text: string): string => memo(this.#digests, text, () => this.fingerprint(text).slice(0, 8));

  /** The entry for a field, which is added if there is none. */
  field(id: string): LedgerField {
    this.ledger.fields[id] ??= { slots: [] };
    return this.ledger.fields[id];
  }

  /** Returns the new value's id. */
  add(value: StoredValue): string {
    const id = `v${randomBytes(6).toString('base64url')}`;
    this.ledger.values[id] = value;
    return id;
  }

  /** Prevents replays. Call it when a value's standing changes, since an earlier render may then come out differently. */
  forgetRenders(): void {
    for (const plan of this.ledger.plans) plan.renders = [];
  }

  /** Runs `action`, and then forgets what it did to the ledger. */
  async trial<T>(action: () => Promise<T>): Promise<T> {
    const kept = this.ledger;
    this.ledger = structuredClone(kept);
    try {
      return await action();
    } finally {
      this.ledger = kept;
    }
  }

  /** False if the stored ledger has changed since it was read. Nothing from this session may then be printed. */
  async commit(): Promise<boolean> {
    const text = JSON.stringify(this.ledger);
    if (text === this.#unchanged) return true;
    const write = this.state.compareAndSwap({ kind: 'ledger', ...this.owner }, this.stored?.version, text);
    // Plans alone are a cache, and a chart that generates nothing must not fail for want of one.
    const { values, fields } = this.ledger;
    if (this.stored || Object.keys(values).length + Object.keys(fields).length > 0) return write;
    await write.catch(() => undefined);
    return true;
  }
}
