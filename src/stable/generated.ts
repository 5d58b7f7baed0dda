import { randomInt } from 'node:crypto';
import { memo } from '../async/memo.ts';
import type { Manifest } from '../manifests/manifest.ts';
import { type Address, invalidReference } from '../references/reference.ts';
import type { Found, Store } from '../stores/store.ts';
import type { Tenant } from '../tenancy/tenant.ts';
import { fieldId, fieldsOfManifest, type OutputField, secretFields } from './fields.ts';
import { Adoption } from './generated-adoption.ts';
import type { LedgerSession } from './ledger/session.ts';
import { LiveCluster } from './live.ts';
import { findValue } from './recover.ts';

const DIGITS = '0123456789';
const LETTERS = 'abcdefghijklmnopqrstuvwxyz';
const CHARSETS = new Map([
  ['alnum', DIGITS + LETTERS + LETTERS.toUpperCase()],
  ['hex', `${DIGITS}abcdef`],
]);
const MAX_LENGTH = 4096;

type RenderFields = () => Promise<OutputField[]>;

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
    const namespace = tenant.application.namespace ?? 'default';
    const fieldsOf = (manifests: Manifest[]): OutputField[] =>
      manifests.flatMap((manifest) => fieldsOfManifest(manifest, namespace));
    let manifests = first;
    if (this.#newNames.size > 0) {
      const render: RenderFields = async () => fieldsOf(await renderAgain());
      // Outside a Secret, what merely follows a value is a checksum, and is meant to change.
      const candidates = fieldsOf(first).filter((field) => field.holder === 'Secret' || this.#showsNewValue(field));
      const affected = await this.#following([...this.#newNames], candidates, render);
      const landings = await this.#landingsOf(affected, render);
      const drawn = new Map([...this.#newNames].map((name) => [name, this.#valueOf(name)]));
      const adoption = new Adoption(drawn, await this.#liveValues(affected, new LiveCluster(tenant, notify)));
      for (const [name, { value, field }] of adoption.adopted) {
        this.#set(name, value);
        notify(`adopted the live value of ${field.owner.name}/${field.key} for ref+generated://${name}`);
      }
      if (adoption.adopted.size > 0) manifests = await renderAgain();

      const { ledger } = this.session;
      adoption.refuseLosses(fieldsOf(manifests), ledger);
      ledger.rotated = ledger.rotated.filter((id) => !affected.some((field) => fieldId(field) === id));
      for (const [name, fields] of landings) this.#noteLandings(name, fields);
    }

    const fields = secretFields(manifests, namespace);
    for (const name of this.#recipes.keys()) {
      this.#noteLandings(
        name,
        fields.filter(({ value }) => findValue(value, this.#valueOf(name))),
      );
    }
    return manifests;
  }

  /** Those of `fields` that change when `names` are drawn anew. */
  async #following(names: string[], fields: OutputField[], render: RenderFields): Promise<OutputField[]> {
    const other = await this.session.trial(() => {
      for (const name of names) this.#draw(name);
      return render();
    });
    const otherValues = new Map(other.map((field) => [fieldId(field), field.value]));
    return fields.filter((field) => otherValues.get(fieldId(field)) !== field.value);
  }

  /** Where each new value lands. A hash of it counts, so that rotating the value frees the hash as well. */
  async #landingsOf(affected: OutputField[], render: RenderFields): Promise<Map<string, OutputField[]>> {
    const opaque = affected.filter((field) => !this.#showsNewValue(field));
    const landings = new Map<string, OutputField[]>();
    for (const name of this.#newNames) {
      const isObvious = opaque.length === 0 || this.#newNames.size === 1;
      const hashes = isObvious ? opaque : await this.#following([name], opaque, render);
      landings.set(name, [...affected.filter(({ value }) => findValue(value, this.#valueOf(name))), ...hashes]);
    }
    return landings;
  }

  #showsNewValue({ value }: OutputField): boolean {
    return [...this.#newNames].some((name) => findValue(value, this.#valueOf(name)));
  }

  async #liveValues(fields: OutputField[], cluster: LiveCluster): Promise<Map<OutputField, string>> {
    const guarded = fields.filter((field) => !this.session.ledger.rotated.includes(fieldId(field)));
    const values = await Promise.all(guarded.map((field) => cluster.valueOf(field)));
    return new Map(guarded.flatMap((field, index) => (values[index] === undefined ? [] : [[field, values[index]]])));
  }

  #noteLandings(name: string, fields: OutputField[]): void {
    const entry = this.session.ledger.generated[name];
    if (entry) entry.landings = [...new Set([...entry.landings, ...fields.map(fieldId)])];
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
