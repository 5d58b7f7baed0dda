import { LRUCache } from 'lru-cache';
import type { RenderContext } from '../../render/context.ts';
import type { RecentReads } from '../../render/store-reads.ts';
import type { CallRecord } from './records.ts';
import type { Metrics } from './telemetry.ts';

export const DEFAULT_CACHE_SECONDS = 30;
const MAX_BYTES = 32 << 20;
const OVERHEAD_BYTES = 100;

/** What the stores answered lately. Failures are not kept, and an expired value never stands in during an outage. */
export class ReadCache {
  readonly #answers = new LRUCache<string, { answer: unknown }>({
    maxSize: MAX_BYTES,
    sizeCalculation: ({ answer }, key) => key.length + sizeOf(answer),
    ttlAutopurge: true,
  });

  constructor(private readonly metrics: Metrics) {}

  /** The cache as one call sees it. A hard refresh, or a change that `watch` has seen, reads past it. */
  forCall({ session, settings }: RenderContext, isHardRefresh: boolean, record: CallRecord): RecentReads {
    const ttl = Math.ceil((settings.gateway?.cacheSeconds ?? DEFAULT_CACHE_SECONDS) * 1000);
    return <Answer>(
      { store, key: own, isCounted }: Parameters<RecentReads>[0],
      fetch: () => Promise<Answer>,
    ): Promise<Answer> => {
      const key = `${session.project} ${own}`;
      return record.guard(key, async (isStale) => {
        const isBypassed = isHardRefresh || isStale;
        if (isBypassed) this.#answers.delete(key);
        const kept = this.#answers.get(key);
        const answer = kept
          ? (kept.answer as Answer)
          : await fetch().catch((error) => {
              this.metrics.reads.inc({ store, result: 'failed' });
              throw error;
            });
        if (isCounted) this.metrics.reads.inc({ store, result: kept ? 'cached' : 'fetched' });
        // A slow read must not replace what a hard refresh has fetched since.
        if (!kept && ttl > 0 && (isBypassed || !this.#answers.has(key))) this.#answers.set(key, { answer }, { ttl });
        return answer;
      });
    };
  }
}

function sizeOf(answer: unknown): number {
  if (typeof answer === 'string' || Buffer.isBuffer(answer)) return OVERHEAD_BYTES + answer.length;
  if (answer instanceof Error) return sizeOf(answer.stack);
  const children: unknown[] = typeof answer === 'object' && answer !== null ? Object.values(answer) : [];
  return children.reduce<number>((sum, child) => sum + sizeOf(child), OVERHEAD_BYTES);
}
