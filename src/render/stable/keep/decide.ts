// The two decisions that can lose a password: which value a draw gets, and what to do about a field that then still
// differs from what it must hold. No I/O.

import type { Stop } from './stops.ts';

/** What is known of a value that a draw could get, the weightiest first. */
export const STANDINGS = [
  /** `purser restore` has asked for it. */
  'requested',
  /** It is live, and the ledger does not have it: restored, changed by hand, or another cluster's. */
  'changed',
  /** It is live again, after the ledger had seen it displaced. */
  'returned',
  /** It is live, as the ledger expects. */
  'live',
  /** Nothing is live, or can be seen, and this is what was deployed last. */
  'deployed',
  /** Its owner has since been left out, or the value displaced. */
  'earlier',
  /** A render has printed it, for the same parameters. */
  'proposed',
] as const;
export type Standing = (typeof STANDINGS)[number];

export interface CandidateFacts {
  standing: Standing;
  isInSecret: boolean;
  /** It is all of a field, so that nothing had to be read out of a longer text. */
  isBare: boolean;
  /** The field shows something computed from the draw. That may be the draw itself, as after `trunc`. */
  isGuess?: boolean;
}

type Decision<Chosen> =
  { action: 'adopt' | 'keep'; reason: string; candidate: Chosen } | { action: 'draw'; reason: string };

export function isLive(standing: Standing): boolean {
  return standing === 'changed' || standing === 'returned' || standing === 'live';
}

/** The candidates, the best first. Among equals, the order stays. */
export function ranked<Each extends CandidateFacts>(candidates: readonly Each[]): Each[] {
  const rank = ({ standing, isInSecret, isBare, isGuess }: CandidateFacts): number => {
    if (isGuess) return STANDINGS.indexOf('proposed') * 8 - 1;
    // Anyone who may edit a ConfigMap must not thereby change a Secret.
    const weight = STANDINGS.indexOf(isLive(standing) && !isInSecret ? 'live' : standing);
    return weight * 8 + (isInSecret ? 0 : 2) + (isBare ? 0 : 1);
  };
  return candidates.toSorted((a, b) => rank(a) - rank(b));
}

const DECISIONS = {
  requested: { action: 'keep', reason: 'a restore is pending' },
  changed: { action: 'adopt', reason: 'the cluster holds another value than the ledger' },
  returned: { action: 'adopt', reason: 'the cluster holds another value than the ledger' },
  live: { action: 'keep', reason: 'it is live' },
  deployed: { action: 'keep', reason: 'it was deployed' },
  earlier: { action: 'keep', reason: 'it was deployed' },
  proposed: { action: 'keep', reason: 'it was proposed' },
} as const;

/** Which value a draw gets. decide.test.ts has a table of examples. */
export function chooseCandidate<Each extends CandidateFacts>(candidates: readonly Each[]): Decision<Each> {
  const [candidate] = ranked(candidates);
  if (!candidate) return { action: 'draw', reason: 'neither the cluster nor the ledger has a value' };
  return { ...DECISIONS[candidate.standing], candidate };
}

/** A landing whose text is not the one that is live, or was deployed, although its draws have been given their values. */
export interface Mismatch {
  isInSecret: boolean;
  /** One of its draws is being rotated or restored. */
  isAskedFor: boolean;
  /** The chart gives the same text as where the kept one stands in for it: in an earlier render, or in another field. */
  isAlreadyPinned: boolean;
  /**
   * Set if other fields have decided all its draws. `copy`: it only repeats their value, and the ledger shows that they
   * have the newer one. `rival`: it has a value of its own.
   */
  beside?: 'copy' | 'rival';
  /** Set if the same draws gave the kept text before: what has changed since. */
  cause?: 'values' | 'templates' | 'both';
  /** The kept text can be put into the output in place of the chart's. */
  canPin: boolean;
}

export type MismatchVerdict =
  | { action: 'follow'; reason: 'asked for' | 'a copy' | 'made from a supplied value' | 'no secret' }
  | { action: 'pin'; reason: 'no draw gives it' }
  | { action: 'stop'; reason: Stop };

/** `follow` takes the chart's new text, `pin` writes the kept text over it, and `stop` fails the render. */
export function judgeMismatch({
  isInSecret,
  isAskedFor,
  isAlreadyPinned,
  beside,
  cause,
  canPin,
}: Mismatch): MismatchVerdict {
  const refuse = (reason: Stop): MismatchVerdict =>
    isInSecret ? { action: 'stop', reason } : { action: 'follow', reason: 'no secret' };
  if (isAlreadyPinned && canPin) return { action: 'pin', reason: 'no draw gives it' };
  if (isAskedFor) return { action: 'follow', reason: 'asked for' };
  if (beside) return beside === 'copy' ? { action: 'follow', reason: 'a copy' } : refuse('rival');
  if (cause === 'values') return { action: 'follow', reason: 'made from a supplied value' };
  if (cause === 'both') return refuse('two-causes');
  return canPin ? { action: 'pin', reason: 'no draw gives it' } : refuse('unreadable');
}
