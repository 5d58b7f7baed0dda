import { pause } from '../async/time.ts';
import { failuresOf, PurserError } from '../errors/error.ts';
import { HOW_TO_WAIT_LONGER } from '../errors/hints.ts';
import { Unreachable } from '../http/client.ts';
import type { Log } from './options.ts';

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;

/** Whether waiting can mend it. */
export function isPassing(error: unknown): boolean {
  return failuresOf(error).every(
    (failure) => failure.code === 'unavailable' && !(failure instanceof Unreachable && failure.isTlsFailure),
  );
}

/** Repeats `attempt` after passing failures, until `signal` fires. */
export async function retry<Result>(attempt: () => Promise<Result>, signal: AbortSignal, log: Log): Promise<Result> {
  let obstacles: PurserError[] = [];
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    try {
      return await attempt();
    } catch (error) {
      if (!isPassing(error)) throw error;
      // A request that the deadline cut short says less than the failure before it.
      if (!signal.aborted || obstacles.length === 0) {
        const known = obstacles.map(({ message }) => message);
        obstacles = failuresOf(error);
        for (const { message } of obstacles) if (!known.includes(message)) log.info(`waiting: ${message}`);
      }
    }
    await pause(pauseMs * (1 + Math.random() / 2), signal);
    if (signal.aborted) throw new AggregateError(obstacles.map(outOfTime));
  }
}

function outOfTime({ message, next, location }: PurserError): PurserError {
  const advice = `${next.replace(HOW_TO_WAIT_LONGER, '').trim()} To wait longer, raise -timeout.`;
  return new PurserError('unavailable', `time is up, and ${message}`, advice, location);
}
