import { PurserError } from '../../lib/errors/error.ts';
import type { RenderContext } from '../context.ts';

export type SecretStoreRef = { kind: string; name: string };

/** Which SecretStore serves each of Purser's stores: by the option `secretStore`, or else by the store's settings. */
export class SecretStores {
  /** The option's entries by store. The one that names no store is under the empty name. */
  readonly #chosen = new Map<string, string>();
  #servedByDefault: string | undefined;

  constructor(private readonly context: RenderContext) {
    for (const entry of context.options.secretStore?.split(',') ?? []) {
      const [, store = '', secretStore = ''] = /^(?:([^=]*)=)?(.*)$/s.exec(entry.trim()) ?? [];
      if (this.#chosen.has(store)) throw invalid('the option secretStore gives one store two SecretStores');
      parse(secretStore);
      this.#chosen.set(store, secretStore);
    }
  }

  for(store: string): SecretStoreRef {
    const named = this.#chosen.get(store) ?? this.#byDefault(store);
    const written = named ?? this.context.settings.stores?.[store]?.secretStore;
    if (written !== undefined) return parse(written);
    const next = `Pass --secret-store NAME, set the option secretStore, or add stores.${store}.secretStore to the settings.`;
    throw new PurserError('settings', `no SecretStore is named for the store "${store}"`, next);
  }

  /** A SecretStore has one provider. Asked for another's secret, it could find a different one of the same name. */
  #byDefault(store: string): string | undefined {
    if (!this.#chosen.has('')) return undefined;
    this.#servedByDefault ??= store;
    if (this.#servedByDefault === store) return this.#chosen.get('');
    throw invalid(`one SecretStore cannot serve both the store "${this.#servedByDefault}" and "${store}"`);
  }
}

function parse(text: string): SecretStoreRef {
  const [, kind = 'SecretStore', name] =
    /^(?:((?:Cluster)?SecretStore)\/)?([a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?)$/.exec(text) ?? [];
  if (name === undefined) throw invalid(`${JSON.stringify(text)} is not the name of a SecretStore`);
  return { kind, name };
}

function invalid(message: string): PurserError {
  const next = 'Write NAME or ClusterSecretStore/NAME, and for several stores a list like vault=NAME,awsssm=NAME.';
  return new PurserError('settings', message, next);
}
