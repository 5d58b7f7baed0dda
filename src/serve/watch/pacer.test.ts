import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { Pacer } from './pacer.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

it('spreads a thousand callers out at its rate, and lets an urgent one go first', async () => {
  const pacer = new Pacer(10);
  const passed: (number | string)[] = [];
  for (let caller = 0; caller < 1000; caller++) void pacer.turn().then(() => passed.push(caller));
  await vi.advanceTimersByTimeAsync(10_050);
  expect(passed).toHaveLength(102);

  void pacer.turn(true).then(() => passed.push('urgent'));
  await vi.advanceTimersByTimeAsync(90_000);
  expect([passed.indexOf('urgent'), passed.length]).toEqual([102, 1001]);
});
