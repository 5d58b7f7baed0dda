import type { Repository } from '../files/repository.ts';
import type { LedgerSession } from '../stable/ledger/session.ts';
import type { Tenant } from '../tenancy/tenant.ts';
import type { Dialect } from './dialect.ts';
import type { Resolver } from './resolver.ts';

/** What one pass through the pipeline works with. A render takes several when it generates a value. */
export interface Pass {
  tenant: Tenant;
  repository: Repository;
  dialect: Dialect;
  resolver: Resolver;
  /** Changes reach the state only when the render has succeeded. */
  ledger: () => Promise<LedgerSession>;
  notify: (text: string) => void;
}
