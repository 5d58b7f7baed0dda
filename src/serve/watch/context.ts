import type { SessionPool } from '../../access/projects/pool.ts';
import type { Telemetry } from './telemetry.ts';

export interface Pace {
  intervalMs: number;
  checksPerSecond: number;
  refreshesPerSecond: number;
}

/** What the parts of a leader share. */
export interface Context extends Pace {
  sessions: SessionPool;
  telemetry: Telemetry;
  /** Fires when this replica no longer leads. */
  signal: AbortSignal;
}
