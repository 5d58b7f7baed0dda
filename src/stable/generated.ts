import { randomInt } from 'node:crypto';
import { memo } from '../async/memo.ts';
import { Failures } from '../errors/error.ts';
import type { Manifest } from '../manifests/manifest.ts';
import { type Address, invalidReference } from '../references/reference.ts';
import type { Found, Store } from '../stores/store.ts';
import type { Tenant } from '../tenancy/tenant.ts';
import { fieldId, isBinary, type OutputField, secretFields } from './fields.ts';
import type { LedgerSession } from './ledger/session.ts';
import { cannotAdopt, LiveCluster } from './live.ts';
import { findValue, keepsAll, recover } from './recover.ts';

const DIGITS = '0123456789';
const LETTERS = 'abcdefghijklmnopqrstuvwxyz';
const CHARSETS = new Map([
  ['alnum', DIGITS + LETTERS + LETTERS.toUpperCase()],
  ['hex', `${DIGITS}abcdef`],
]);
const MAX_LENGTH = 4096;

/** `ref+generated://NAME`: a value that is made once for an application, and kept in its ledger. */
export class GeneratedStore implements Store {
  readonly parameters = ['length', 'charset'];
  readonly hasVersions = false;
  /** How each value that this render uses is to be made. */
  readonly #recipes = new Map<string, { length: number; alphabet: string }>();
  readonly #newNames = new Set<string>();

  constructor(private readonly session: LedgerSession) {}

  async read({ path: name, parameters }: Address): Promise<Found> {
    const { length = '32', charset = 'alnum' } = parameters;
    const alphabet = CHARSETS.get(charset);
    if (!/^[a-z0-9][\w./-]{0,199}$/i.test(name))
      throw invalidReference(
        'this is not a valid name for a generated value',
        'Use letters, digits, "-", "_", "." and "/".',
      );
    if (!alphabet) throw invalidReference(`unknown charset "${charset}"`, 'Write charset=alnum or charset=hex.');
    if (!/^[1-9]\d*$/.test(length) || Number(length) > MAX_LENGTH)
      throw invalidReference(`length must be from 1 to ${MAX_LENGTH}`, 'Correct it.');

    const recipe = { length: Number(length), alphabet };
    const earlier = memo(this.#recipes, name, () => recipe);
    const disagrees = earlier.length !== recipe.length || earlier.alphabet !== alphabet;
    // A later mention without parameters takes the value as it is.
    if (disagrees && this.#newNames.has(name) && Object.keys(parameters).length > 0) {
      throw invalidReference(
        `the generated value ${name} is asked for in two forms`,
        'Give every mention the same length and charset.',
      );
    }
    if (!Object.hasOwn(this.session.ledger.generated, name)) {
      this.#newNames.add(name);
      this.#draw(name);
    }
    return { content: this.#valueOf(name), isSecret: true };
  }

  /** Adopts what is live in place of new values, and notes where the values land. Returns the final manifests. */
  async settle(
    first: Manifest[],
    renderAgain: () => Promise<Manifest[]>,
    tenant: Tenant,
    notify: (text: string) => void,
  ): Promise<Manifest[]> {
    const fieldsOf = (manifests: Manifest[]): OutputField[] =>
      secretFields(manifests, tenant.application.namespace ?? 'default');
    let manifests = first;
    if (this.#newNames.size > 0) {
      const other = await this.session.trial(() => {
        for (const name of this.#newNames) this.#draw(name);
        return renderAgain();
      });
      const otherValues = new Map(fieldsOf(other).map((field) => [fieldId(field), field.value]));
      const affected = fieldsOf(first).filter((field) => otherValues.get(fieldId(field)) !== field.value);
      const atRisk = await this.#liveValues(affected, new LiveCluster(tenant, notify));
      const adopted = this.#adopt(atRisk, notify);
      if (adopted.size > 0) manifests = await renderAgain();
      this.#refuseLosses(atRisk, fieldsOf(manifests), adopted);
      this.session.ledger.rotated = this.session.ledger.rotated.filter(
        (id) => !affected.some((field) => fieldId(field) === id),
      );
    }

    const fields = fieldsOf(manifests);
    for (const [name, entry] of Object.entries(this.session.ledger.generated)) {
      const ids = this.#recipes.has(name)
        ? fields.filter(({ value }) => findValue(value, entry.value)).map(fieldId)
        : [];
      entry.landings = [...new Set([...entry.landings, ...ids])];
    }
    return manifests;
  }

  async #liveValues(fields: OutputField[], cluster: LiveCluster): Promise<Map<OutputField, string>> {
    const guarded = fields.filter((field) => !this.session.ledger.rotated.includes(fieldId(field)));
    const values = await Promise.all(guarded.map((field) => cluster.valueOf(field)));
    return new Map(guarded.flatMap((field, index) => (values[index] === undefined ? [] : [[field, values[index]]])));
  }

  /** A field that is the value alone says more than one that holds it among other text, so it is asked first. */
  #adopt(atRisk: Map<OutputField, string>, notify: (text: string) => void): Set<string> {
    const names = new Map([...this.#newNames].map((name) => [this.#valueOf(name), name]));
    const adopted = new Set<string>();
    for (const [field, live] of [...atRisk].sort(([a], [b]) => a.value.length - b.value.length)) {
      for (const [value, old] of isBinary(live) ? [] : recover(field.value, [...names.keys()], live)) {
        const name = names.get(value) as string;
        if (adopted.has(name)) continue;
        adopted.add(name);
        this.#set(name, old);
        notify(`adopted the live value of ${field.owner.name}/${field.key} for ref+generated://${name}`);
      }
    }
    return adopted;
  }

  #refuseLosses(atRisk: Map<OutputField, string>, final: OutputField[], adopted: Set<string>): void {
    const failures = new Failures();
    const allAdopted = adopted.size === this.#newNames.size;
    for (const [field, live] of atRisk) {
      const value = final.find((each) => fieldId(each) === fieldId(field))?.value ?? '';
      const used = [...this.#newNames].filter((name) => findValue(value, this.#valueOf(name)));
      const agrees =
        used.length > 0 ? used.every((name) => adopted.has(name) && findValue(live, this.#valueOf(name))) : allAdopted;
      if (agrees || keepsAll(value, live)) continue;
      const reason = used.some((name) => adopted.has(name))
        ? 'another key holds a different one for the same name'
        : 'the generated value cannot be read out of it';
      failures.add(cannotAdopt(fieldId(field), this.session.ledger.application, reason));
    }
    failures.throwIfAny();
  }

  #draw(name: string): void {
    const { length, alphabet } = this.#recipes.get(name) as { length: number; alphabet: string };
    const before = Object.hasOwn(this.session.ledger.generated, name) ? this.#valueOf(name) : undefined;
    let value = before;
    while (value === before) value = Array.from({ length }, () => alphabet[randomInt(alphabet.length)]).join('');
    this.#set(name, value as string);
  }

  #set(name: string, value: string): void {
    this.session.ledger.generated[name] = { value, createdAt: new Date().toISOString(), landings: [] };
  }

  #valueOf(name: string): string {
    return this.session.ledger.generated[name]?.value ?? '';
  }
}
