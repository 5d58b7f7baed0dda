import type { RenderContext } from '../context.ts';
import type { SuppliedValue } from './guards/supplied.ts';
import type { LedgerSession } from './ledger/session.ts';
import type { Helm } from './runner.ts';

/** One chart to be rendered stably. */
export interface StableRequest {
  helm: Helm;
  releaseName: string;
  /** The values and flags, in any form that changes when they do. */
  inputs: readonly (string | Buffer)[];
  supplied: () => SuppliedValue[];
  render: RenderContext;
  ledger: () => Promise<LedgerSession>;
  notify: (text: string) => void;
}
