import { memo } from '../../lib/memo.ts';
import { followRefFile } from '../../render/kapitan.ts';
import { Stores } from '../../render/resolver.ts';
import type { Absent, Found, Store, StoreContext } from '../../stores/store.ts';
import type { Address, Reference } from '../../syntax/references/reference.ts';
import type { ReadCache } from './cache.ts';
import type { GitFiles } from './git-files.ts';
import type { CallRecord } from './records.ts';

export const DEFAULT_CACHE_SECONDS = 30;
const KUBERNETES_KEY = /^(v1(?:\/[^/]+){3})\/([^/]+)$/;

/** The stores of one call: behind the gateway's cache, and with SOPS and ref files fetched through the repo-server. */
export class GatewayStores extends Stores {
  /** One call sees one value of a secret, even if the cache expires meanwhile. */
  readonly #reads = new Map<string, Promise<Found | Absent>>();

  constructor(
    context: StoreContext,
    private readonly cache: ReadCache,
    private readonly isHardRefresh: boolean,
    private readonly files: GitFiles,
    private readonly record: CallRecord,
  ) {
    super(context);
  }

  override async open(name: string): Promise<Store> {
    const store = await super.open(name);
    const settings = this.context.context.settings.stores?.[name];
    const read = (address: Address): Promise<Found | Absent> => {
      if (settings?.type === 'kubernetes') return this.#readObject(name, store, address);
      if (settings?.type !== 'sops') return this.#readCached(name, store, address, []);
      return memo(this.#reads, `${name}://${address.path}`, async () => {
        const { openSopsFile } = await import('../../stores/sops/index.ts');
        return openSopsFile(await this.files.read(address.path), address.path, settings);
      });
    };
    return { parameters: store.parameters, hasVersions: store.hasVersions, read };
  }

  /** Keeps the modifiers that the gateway has added, which Kapitan's syntax has no way to write. */
  override async follow(reference: Reference): Promise<Reference> {
    const target = await followRefFile(reference, this.context, (path) => this.files.read(path));
    return { ...target, modifiers: [...target.modifiers, ...reference.modifiers] };
  }

  /** An object is kept whole, so that a user name and its password are never of different ages. */
  async #readObject(name: string, store: Store, address: Address): Promise<Found | Absent> {
    const { application, options } = this.context.context;
    const [, path = address.path, key] = (address.syntax === 'vals' && KUBERNETES_KEY.exec(address.path)) || [];
    // "." and "destination" mean something else to each application, and not every caller may read a Secret.
    const scope = [
      application.caller,
      application.namespace,
      address.parameters.cluster && [application.name, options.cluster],
    ];
    const answer = await this.#readCached(name, store, { ...address, path }, scope);
    return key && 'content' in answer ? { ...answer, key: [key] } : answer;
  }

  #readCached(name: string, store: Store, address: Address, scope: unknown[]): Promise<Found | Absent> {
    const { project, settings } = this.context.context.session;
    const key = JSON.stringify([
      project,
      name,
      address.syntax,
      address.path,
      address.version,
      address.parameters,
      scope,
    ]);
    const seconds = settings.gateway?.cacheSeconds ?? DEFAULT_CACHE_SECONDS;
    return memo(this.#reads, key, () =>
      this.record.guard(key, (isStale) =>
        this.cache.read({ store: name, key, seconds, bypass: this.isHardRefresh || isStale }, () =>
          store.read(address),
        ),
      ),
    );
  }
}
