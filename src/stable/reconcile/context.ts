import type { Owner } from '../../state/store.ts';
import type { Question } from '../calls.ts';
import type { ChartFile } from '../chart.ts';
import type { Release } from '../ledger/format.ts';
import type { LiveCluster } from '../live.ts';
import type { Runner } from '../runner.ts';
import type { Draws, Fingerprint } from './draws.ts';

/** What the steps of a reconciliation share. */
export interface Reconciliation {
  owner: Owner;
  runner: Runner;
  /** As the ledger has it. Only the last step changes it. */
  release: Release;
  draws: Draws;
  live: LiveCluster;
  /** The fields that `purser rotate` has freed. */
  rotated: readonly string[];
  /** A fingerprint of the chart's templates. */
  templates: string;
  /** A fingerprint of the values that it is given. */
  values: string;
  isSupplied: (text: string) => boolean;
  fingerprint: Fingerprint;
  /** The templates whose values follow the revision. */
  fresh: ReadonlySet<ChartFile>;
  isFresh: (call: Question) => boolean;
  /** The name in the ledger of a call that has no field to be known by. */
  looseKey: (call: Question) => string;
  notify: (text: string) => void;
}
