import { describe, expect, it } from 'vitest';
import { RenderContext } from '../../render/context.ts';
import { ReadCache } from './cache.ts';
import { Metrics } from './metrics.ts';

const SETTINGS = { gateway: { cacheSeconds: 3600 } };
const READ = { store: 'vault', key: 'shop', isCounted: true };

/** What a second call gets, after a first has read through a session of this age. */
async function secondAnswer(sessionSeconds: number): Promise<string> {
  const cache = new ReadCache(SETTINGS, {}, new Metrics());
  const context = RenderContext.open(SETTINGS, { project: 'red', caller: 'argocd', options: {} }, {});
  const reads = () => cache.recentReads(context, () => Promise.reject(new Error('no record')), false);
  await reads()(READ, async () => 'first', performance.now() - sessionSeconds * 1000);
  return reads()(READ, async () => 'second');
}

describe('a remembered read', () => {
  it('is served while the session that made it is younger than cacheSeconds', async () => {
    expect(await secondAnswer(1800)).toBe('first');
  });

  it('ends with that session, so that a removed project does not keep it for twice as long', async () => {
    expect(await secondAnswer(3600)).toBe('second');
  });
});
