import { checkPublic, mayHaveSecrets, noSecretsFor } from '../access/projects/policy.ts';
import { PurserError } from '../lib/errors/error.ts';
import { memo } from '../lib/memo.ts';
import { openStore } from '../stores/registry.ts';
import type { Absent, Found, Store, StoreContext } from '../stores/store.ts';
import { type Content, invalidReference, type Reference } from '../syntax/references/reference.ts';
import { selectKey } from '../syntax/references/select.ts';
import type { ReadLog } from './reads/log.ts';

export interface Resolved {
  content: Content;
  isSecret: boolean;
}

export interface Missing {
  absent: PurserError;
  /** The secret exists, without this key. */
  isKeyOnly: boolean;
}

/** The stores of one render. Each reads a secret once, however often the render is repeated. */
export class Stores {
  readonly log: ReadLog = { secrets: [], lookups: [] };
  readonly #opened = new Map<string, Promise<Store>>();

  constructor(readonly context: StoreContext) {}

  open(name: string): Promise<Store> {
    return memo(this.#opened, name, async () => {
      const { context } = this.context;
      const settings = context.session.storeSettings(name);
      // Only Kubernetes also holds values that are not secret, and it tells them apart itself.
      if (settings.type !== 'kubernetes' && !mayHaveSecrets(context.application))
        throw noSecretsFor(context.application);
      return openStore(settings, this.context);
    });
  }

  /** The reference that a Kapitan reference's file points to. */
  async follow(reference: Reference): Promise<Reference> {
    return (await import('./kapitan.ts')).followRefFile(reference, this.context);
  }
}

/** Turns a reference into its value. */
export class Resolver {
  constructor(
    private readonly stores: Stores,
    /** Opens the store `generated`, which lives in the ledger and not in the settings. */
    private readonly generated: () => Promise<Store>,
  ) {}

  follow(reference: Reference): Promise<Reference> {
    return this.stores.follow(reference);
  }

  async resolve(reference: Reference): Promise<Resolved | Missing> {
    if (this.stores.context.context.options.secretsAs === 'external-secret') throw readsNoStore();
    if (reference.syntax === 'kapitan') return this.resolve(await this.follow(reference));
    const { settings } = this.stores.context.context;
    if (reference.path === '') return { absent: noPathAnnotated(), isKeyOnly: true };
    const name = reference.store ?? settings.avp?.store ?? 'vault';
    const store = await (name === 'generated' ? this.generated() : this.stores.open(name));
    if (reference.syntax === 'vals') checkParameters(reference, store);
    if (reference.isPublic)
      checkPublic(
        settings,
        `${name}://${reference.path}${reference.key.length > 0 ? '#/' : ''}${reference.key.join('/')}`,
      );

    const read = await (name === 'generated' ? store.read(reference) : this.#readAndNote(name, store, reference));
    const selected = 'absent' in read ? read.absent : selectKey(read.content, [...(read.key ?? []), ...reference.key]);
    const modify = (content: Content): Content =>
      reference.modifiers.reduce((input, { apply }) => apply(input), content);
    if (selected instanceof PurserError) {
      if (reference.fallback !== undefined) return { content: modify(reference.fallback), isSecret: false };
      return { absent: selected, isKeyOnly: !('absent' in read) };
    }

    const content = modify(selected);
    if (content === null) throw new PurserError('value', 'the modifiers end in null', 'Select a key that has a value.');
    const isExempt = reference.isPublic || reference.modifiers.some(({ hides }) => hides);
    return { content, isSecret: 'isSecret' in read && read.isSecret && !isExempt };
  }

  /** Notes what a chart has looked up, for the record of reads. */
  noteLookups(lookups: ReadLog['lookups']): void {
    this.stores.log.lookups.push(...lookups);
  }

  async #readAndNote(name: string, store: Store, reference: Reference): Promise<Found | Absent> {
    const { secrets } = this.stores.log;
    try {
      const answer = await store.read(reference);
      secrets.push({ store: name, reference, answer });
      return answer;
    } catch (error) {
      if (error instanceof PurserError && (error.code === 'denied' || error.code === 'unavailable'))
        secrets.push({ store: name, reference });
      throw error;
    }
  }
}

function checkParameters({ parameters, version }: Reference, store: Store): void {
  const common = ['default', 'optional', 'public', 'decode', 'encode', ...(store.hasVersions ? ['version'] : [])];
  const allowed = [...common, ...store.parameters];
  const refused = [...Object.keys(parameters), ...(version === undefined ? [] : ['version'])].find(
    (name) => !allowed.includes(name),
  );
  if (refused === undefined) return;
  throw invalidReference(
    `the parameter "${refused}" is not allowed`,
    `This store takes: ${allowed.join(', ')}. Addresses and credentials come only from the operator's settings.`,
  );
}

function noPathAnnotated(): PurserError {
  return new PurserError(
    'absent',
    'the annotation avp.kubernetes.io/path is empty',
    'Give it a path, or write <path:PATH#KEY>.',
  );
}

function readsNoStore(): PurserError {
  return invalidReference(
    'with ExternalSecret output Purser reads no store, and this value is needed before rendering',
    'Keep references to single values that end up in a Secret, and resolve them after Helm.',
  );
}
