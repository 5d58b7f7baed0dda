import { LRUCache } from 'lru-cache';
import type { Absent, Found } from '../../stores/store.ts';
import type { Content } from '../../syntax/references/reference.ts';
import type { Metrics } from './telemetry.ts';

const MAX_BYTES = 32 << 20;
const OVERHEAD_BYTES = 100;

/** What the stores answered lately. Failures are not kept, and an expired value never stands in during an outage. */
export class ReadCache {
  readonly #answers = new LRUCache<string, Found | Absent>({
    maxSize: MAX_BYTES,
    sizeCalculation: (answer, key) =>
      key.length + sizeOf('content' in answer ? answer.content : (answer.absent.stack ?? '')),
    ttlAutopurge: true,
  });

  constructor(private readonly metrics: Metrics) {}

  /** `key` must hold the reader's identity. With `bypass`, the answer is fetched, and replaces the one that was kept. */
  async read(
    { store, key, seconds, bypass }: { store: string; key: string; seconds: number; bypass: boolean },
    fetch: () => Promise<Found | Absent>,
  ): Promise<Found | Absent> {
    if (bypass) this.#answers.delete(key);
    const kept = this.#answers.get(key);
    if (kept) {
      this.metrics.reads.inc({ store, result: 'cached' });
      return kept;
    }
    const answer = await fetch().catch((error) => {
      this.metrics.reads.inc({ store, result: 'failed' });
      throw error;
    });
    this.metrics.reads.inc({ store, result: 'fetched' });
    // A slow read must not replace what a hard refresh has fetched since.
    if (seconds > 0 && (bypass || !this.#answers.has(key)))
      this.#answers.set(key, answer, { ttl: Math.ceil(seconds * 1000) });
    return answer;
  }
}

function sizeOf(content: Content): number {
  if (typeof content === 'string' || Buffer.isBuffer(content)) return OVERHEAD_BYTES + content.length;
  const children: Content[] = typeof content === 'object' && content !== null ? Object.values(content) : [];
  return children.reduce<number>((sum, child) => sum + sizeOf(child), OVERHEAD_BYTES);
}
