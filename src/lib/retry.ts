/** How the pauses between attempts grow: each is twice the one before, up to the longest. */
export interface BackOff {
  firstMs: number;
  longestMs: number;
}

/** The pause after `failures` failures in a row. From a `firstMs` of 100, that is 100, 200, 400 and so on. */
export function backOffMs({ firstMs, longestMs }: BackOff, failures: number): number {
  return Math.min(firstMs * 2 ** (failures - 1), longestMs);
}

/** `ms`, and up to half as much again, so that callers who failed together do not come back together. */
export function withJitter(ms: number): number {
  return ms * (1 + Math.random() / 2);
}
