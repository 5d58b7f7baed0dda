import { failuresOf, PurserError } from '../../lib/errors/error.ts';
import { HOW_TO_WAIT_LONGER } from '../../lib/errors/hints.ts';
import { Unreachable } from '../../lib/http/client.ts';
import { pause } from '../../lib/time.ts';
import type { Log } from './options.ts';

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;
const REMINDER_MS = 60_000;

/** Whether waiting can mend it. */
export function isPassing(error: unknown): boolean {
  return failuresOf(error).every(
    (failure) => failure.code === 'unavailable' && !(failure instanceof Unreachable && failure.isTlsFailure),
  );
}

/** Repeats `attempt` after passing failures, until `signal` fires. */
export async function retry<Result>(attempt: () => Promise<Result>, signal: AbortSignal, log: Log): Promise<Result> {
  let obstacles: PurserError[] = [];
  const toldAt = new Map<string, number>();
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    try {
      return await attempt();
    } catch (error) {
      if (!isPassing(error)) throw error;
      // A request that the deadline cut short says less than the failure before it.
      if (!signal.aborted || obstacles.length === 0) {
        obstacles = failuresOf(error);
        for (const { message, next } of obstacles) {
          if (Date.now() - (toldAt.get(message) ?? -Infinity) < REMINDER_MS) continue;
          toldAt.set(message, Date.now());
          log.waiting(message, forThisJob(next));
        }
      }
    }
    await pause(pauseMs * (1 + Math.random() / 2), signal);
    if (signal.aborted) throw new AggregateError(obstacles.map(outOfTime));
  }
}

function outOfTime({ message, next, location }: PurserError): PurserError {
  const advice = `${forThisJob(next)} To wait longer, raise -timeout.`;
  return new PurserError('unavailable', `time is up, and ${message}`, advice, location);
}

/** The clients that the job shares with renders advise on a setting that it does not have. */
function forThisJob(advice: string): string {
  return advice.replace(HOW_TO_WAIT_LONGER, '').replace(', then render again', '').trim();
}
