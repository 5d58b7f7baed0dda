import type { KubernetesClient } from '../access/kubernetes/client.ts';
import type { Caller } from '../access/projects/policy.ts';
import type { ProjectSession } from '../access/projects/session.ts';
import type { PurserError } from '../lib/errors/error.ts';
import type { Repository } from '../lib/files/repository.ts';
import type { Address, Content } from '../syntax/references/reference.ts';

export interface Found {
  content: Content;
  isSecret: boolean;
  /** The key, where the store's paths include it. The caller selects it. */
  key?: readonly string[];
  /** Why `watch` must leave it alone: the address names a version that cannot change, or each read makes a new value. */
  nature?: 'pinned' | 'issued';
}

export interface Absent {
  absent: PurserError;
}

/** A source of secrets, opened for one render as one project. */
export interface Store {
  /** The parameters that a reference may give it. None may choose an address, a credential or a file. */
  readonly parameters: readonly string[];
  readonly hasVersions: boolean;
  /** Reads each distinct secret once. A denial throws `denied`, and an outage `unavailable`. */
  read(address: Address): Promise<Found | Absent>;

  // `watch` polls any store through `read`. The rest makes that cheaper or safer.

  /** Drops what `read` remembers, and keeps the login. Without it, `watch` opens the store anew for each read. */
  forget?(): void;
  /** Text that changes whenever the value may have, got without reading it. Undefined if there is none to be had. */
  versionOf?(address: Address): Promise<string | undefined>;
  /** Whether a read may make new credentials, found out without one. `watch` then never reads the address. */
  issuesCredentials?(address: Address): Promise<boolean>;
}

export interface StoreContext {
  context: {
    session: ProjectSession;
    application: { caller: Caller; namespace?: string; name?: string };
    options: { cluster?: string; refsPath?: string; secretsAs?: string };
    settings: ProjectSession['settings'];
    client: (cluster?: string) => Promise<KubernetesClient>;
  };
  repository: Repository;
  /** Sees each path as AVP would spell it before it is read, and throws to refuse it. */
  checkPath?: (path: string) => void;
}
