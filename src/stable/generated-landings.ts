import { fieldId, type OutputField } from './fields.ts';
import type { Ledger } from './ledger/format.ts';
import type { LedgerSession } from './ledger/session.ts';
import { findValue } from './recover.ts';

type Entry = Ledger['generated'][string];

const SEARCHES_KEPT = 16;

/** What the ledger knows of the places where `ref+generated://` values land, as one render sees it. */
export class Landings {
  readonly #keys: string;

  constructor(
    private readonly session: LedgerSession,
    private readonly secretFields: readonly OutputField[],
    private readonly seesCluster: boolean,
  ) {
    this.#keys = session.fingerprint(secretFields.map(fieldId).sort().join('\n'));
  }

  entryOf(name: string): Entry {
    return this.session.ledger.generated[name] as Entry;
  }

  /** Whether the value has been cleared for some place, and so may be in use. */
  hasLanded(name: string): boolean {
    const { landings, unchecked = [] } = this.entryOf(name);
    return landings.some((id) => !unchecked.includes(id));
  }

  /** Whether this render would have something to find out if the value landed in `field`. */
  isNew(name: string, field: OutputField): boolean {
    const { landings, unchecked = [] } = this.entryOf(name);
    return !landings.includes(fieldId(field)) || (this.seesCluster && unchecked.includes(fieldId(field)));
  }

  /** False if the value lands nowhere new. Only another render can find a hash of it, which this mostly saves. */
  mayBeNew(name: string, allFields: () => OutputField[]): boolean {
    const { value, searched = [], unchecked = [] } = this.entryOf(name);
    if (!searched.includes(this.#keys)) return true;
    return (this.hasLanded(name) ? this.secretFields : allFields()).some(
      (field) => this.isNew(name, field) && (unchecked.includes(fieldId(field)) || findValue(field.value, value)),
    );
  }

  /** Records the outcome of a search. A field that `purser rotate` has freed needs no look at the cluster. */
  note(name: string, fields: readonly OutputField[]): void {
    const entry = this.entryOf(name);
    const ids = fields.map(fieldId);
    const unseen = this.seesCluster ? [] : ids.filter((id) => !this.session.ledger.rotated.includes(id));
    entry.landings = [...new Set([...entry.landings, ...ids])];
    entry.unchecked = [...(entry.unchecked ?? []).filter((id) => !ids.includes(id)), ...unseen];
    entry.searched = [...new Set([this.#keys, ...(entry.searched ?? [])])].slice(0, SEARCHES_KEPT);
  }
}
