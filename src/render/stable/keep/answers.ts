// Stored values as a chart's calls are given them.
import { textAt, type Value } from '../../../lib/yaml/value.ts';
import type { Content, Plan } from '../ledger/format.ts';
import type { LedgerSession } from '../ledger/session.ts';
import type { Answer } from './draws.ts';

/** An Ed25519 key of zeros. Helm wants some key with every certificate, also with a CA that is not to sign. */
const NO_KEY = `-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEI${'A'.repeat(43)}\n-----END PRIVATE KEY-----\n`;

/** A stored value as Helm takes it. */
export function withSomeKey(answer: Answer): Answer {
  return typeof answer === 'object' && answer.Key === '' ? { ...answer, Key: NO_KEY } : answer;
}

export function lacksKey(certificate: Value | undefined): boolean {
  return textAt(certificate, 'Key') === NO_KEY;
}

/** What the call at `index` of a draw gets. */
export function answerAt(content: Content | undefined, index: number): Answer | undefined {
  return Array.isArray(content) ? content[index] : content && withSomeKey(content);
}

/** The value that a plan has for each of its calls, in their order. */
export function answersOf(
  { calls, draws }: Pick<Plan, 'calls' | 'draws'>,
  { ledger }: LedgerSession,
): (Answer | undefined)[] {
  const counts = new Map<number, number>();
  return calls.map(([, , , index]) => {
    const { value = '', length = 1 } = draws[index] ?? {};
    const count = counts.get(index) ?? 0;
    counts.set(index, count + 1);
    return answerAt(ledger.values[value]?.content, count % length);
  });
}
