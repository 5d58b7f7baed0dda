// Something that never stops changing must not cause refreshes without end. Its `unrest` grows with each refresh,
// and past a threshold each one waits twice as long as the last. The change is late then, but not lost.
import type { Read } from '../../render/reads/record.ts';

const THRESHOLD = 6;
const FIRST_HOLD_MS = 15_000;
const LONGEST_HOLD_MS = 30 * 60_000;
/** Enough for the longest hold. */
const MOST_UNREST = 13;
const CALMING_STEP_MS = 60_000;

export interface Outcome {
  /** The render saw something else again than what the refresh was for. */
  hasMoved: boolean;
  /** The manifests came out the same. */
  isFruitless: boolean;
}

/** A reference that holds still for its render is a plain rotation, however often that happens. */
export function unrestAfter({ subject, unrest = 0 }: Read, { hasMoved, isFruitless }: Outcome): number | undefined {
  if (isFruitless) return unrest + 3;
  if (hasMoved) return unrest + 2;
  return subject.type === 'lookup' ? unrest + 1 : undefined;
}

/** The earliest time for the next refresh on its account. */
export function heldUntil({ unrest = 0, changedAt = '' }: Read): number {
  if (unrest < THRESHOLD) return 0;
  return Date.parse(changedAt) + Math.min(FIRST_HOLD_MS * 2 ** (unrest - THRESHOLD), LONGEST_HOLD_MS) || 0;
}

/** Unrest fades step by step. If one pause ended it, so would a slow refresh or a long queue, each time round. */
export function unrestAt(read: Read, now: number): number | undefined {
  const quietMs = now - Math.max(heldUntil(read), Date.parse(read.changedAt ?? ''));
  const left = Math.min(read.unrest ?? 0, MOST_UNREST) - Math.max(0, Math.floor(quietMs / CALMING_STEP_MS));
  return left > 0 ? left : undefined;
}
