import type { PurserError } from '../errors/error.ts';
import type { Repository } from '../files/repository.ts';
import type { Address, Content } from '../references/reference.ts';
import type { Tenant } from '../tenancy/tenant.ts';

export interface Found {
  content: Content;
  isSecret: boolean;
  /** The key, where the store's paths include it. The caller selects it. */
  key?: readonly string[];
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
}

export interface StoreContext {
  tenant: Tenant;
  repository: Repository;
  /** Sees each path as AVP would spell it before it is read, and throws to refuse it. */
  checkPath: (path: string) => void;
}
