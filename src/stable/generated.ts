import { randomInt } from 'node:crypto';
import { memo } from '../async/memo.ts';
import type { Manifest } from '../manifests/manifest.ts';
import { type Address, invalidReference } from '../references/reference.ts';
import type { Found, Store } from '../stores/store.ts';
import type { Tenant } from '../tenancy/tenant.ts';
import { fieldId, fieldsOfManifest, type OutputField, secretFields } from './fields.ts';
import { Adoption } from './generated-adoption.ts';
import { Landings } from './generated-landings.ts';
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

  /**
   * Compares each place where a value lands for the first time with the cluster. A value that has landed nowhere yet
   * gives way to the live one; any other difference stops the render. Returns the final manifests.
   */
  async settle(
    first: Manifest[],
    renderAgain: () => Promise<Manifest[]>,
    tenant: Tenant,
    notify: (text: string) => void,
  ): Promise<Manifest[]> {
    const namespace = tenant.application.namespace ?? 'default';
    const fieldsOf = (manifests: Manifest[]): OutputField[] =>
      manifests.flatMap((manifest) => fieldsOfManifest(manifest, namespace));
    const cluster = new LiveCluster(tenant, notify);
    const landings = new Landings(this.session, secretFields(first, namespace), cluster.isInReach);
    const names = [...this.#recipes.keys()].filter((name) => landings.mayBeNew(name, () => fieldsOf(first)));
    if (names.length === 0) return first;

    const pending = await this.#newLandings(names, fieldsOf(first), landings, async () =>
      fieldsOf(await renderAgain()),
    );
    const fields = [...new Set([...pending.values()].flat())];
    const valuesOf = (chosen: string[]): Map<string, string> =>
      new Map(chosen.map((name) => [name, this.#valueOf(name)]));
    const adoption = new Adoption(
      valuesOf(names.filter((name) => !landings.hasLanded(name))),
      valuesOf(names.filter((name) => landings.hasLanded(name))),
      await this.#liveValues(fields, cluster),
    );
    const adopted = [...adoption.adopted].filter(([name, { value }]) => value !== this.#valueOf(name));
    for (const [name, { value, field }] of adopted) {
      landings.entryOf(name).value = value;
      notify(`adopted the live value of ${field.owner.name}/${field.key} for ref+generated://${name}`);
    }
    const manifests = adopted.length > 0 ? await renderAgain() : first;

    const { ledger } = this.session;
    adoption.refuseLosses(fieldsOf(manifests), ledger);
    for (const [name, own] of pending) landings.note(name, own);
    ledger.rotated = ledger.rotated.filter((id) => !fields.some((field) => fieldId(field) === id));
    return manifests;
  }

  /** Where each value newly lands. A hash of it counts, so that rotating the value frees the hash as well. */
  async #newLandings(
    names: string[],
    fields: OutputField[],
    landings: Landings,
    render: RenderFields,
  ): Promise<Map<string, OutputField[]>> {
    const shows = (field: OutputField, name: string): boolean => Boolean(findValue(field.value, this.#valueOf(name)));
    const showsAny = (field: OutputField): boolean => names.some((name) => shows(field, name));
    // Outside a Secret, what merely follows a value is a checksum, and is meant to change.
    const candidates = fields.filter((field) => field.holder === 'Secret' || showsAny(field));
    const affected = await this.#following(names, candidates, render);
    const found = new Map<string, OutputField[]>();
    for (const name of names) {
      const unknown = affected.filter((field) => landings.isNew(name, field));
      const opaque = unknown.filter((field) => !showsAny(field));
      const hashes = opaque.length === 0 || names.length === 1 ? opaque : await this.#following([name], opaque, render);
      found.set(name, [...unknown.filter((field) => shows(field, name)), ...hashes]);
    }
    return found;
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

  async #liveValues(fields: OutputField[], cluster: LiveCluster): Promise<Map<OutputField, string>> {
    const guarded = fields.filter((field) => !this.session.ledger.rotated.includes(fieldId(field)));
    const values = await Promise.all(guarded.map((field) => cluster.valueOf(field)));
    return new Map(guarded.flatMap((field, index) => (values[index] === undefined ? [] : [[field, values[index]]])));
  }

  #draw(name: string): void {
    const { length, alphabet } = this.#recipes.get(name) as { length: number; alphabet: string };
    const before = Object.hasOwn(this.session.ledger.generated, name) ? this.#valueOf(name) : undefined;
    let value = before;
    while (value === before) value = Array.from({ length }, () => alphabet[randomInt(alphabet.length)]).join('');
    this.session.ledger.generated[name] = { value: value as string, createdAt: new Date().toISOString(), landings: [] };
  }

  #valueOf(name: string): string {
    return this.session.ledger.generated[name]?.value ?? '';
  }
}
