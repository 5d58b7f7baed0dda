import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { RateLimiter } from './rate-limiter.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

it('spreads a thousand callers out at its rate, and lets an urgent one go first', async () => {
  const limiter = new RateLimiter(10);
  const passed: (number | string)[] = [];
  for (let caller = 0; caller < 1000; caller++) void limiter.turn().then(() => passed.push(caller));
  await vi.advanceTimersByTimeAsync(10_050);
  expect(passed).toHaveLength(102);

  void limiter.turn(true).then(() => passed.push('urgent'));
  await vi.advanceTimersByTimeAsync(90_000);
  expect([passed.indexOf('urgent'), passed.length]).toEqual([102, 1001]);
});
