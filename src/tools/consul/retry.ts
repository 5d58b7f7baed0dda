import { failuresOf, HOW_TO_WAIT_LONGER, PurserError } from '../../lib/errors/error.ts';
import { Unreachable } from '../../lib/http/client.ts';
import { backOffMs, withJitter } from '../../lib/retry.ts';
import { pause } from '../../lib/time.ts';

export interface JobLog {
  info(message: string): void;
  waiting(obstacle: string, advice: string): void;
  warn(message: string): void;
}

const BACK_OFF = { firstMs: 100, longestMs: 2000 };
const REMINDER_MS = 60_000;

/** Whether waiting can mend it. */
export function isTransient(error: unknown): boolean {
  return failuresOf(error).every(
    (failure) => failure.code === 'unavailable' && !(failure instanceof Unreachable && failure.isTlsFailure),
  );
}

/** Repeats `attempt` after transient failures, until `signal` fires. Each obstacle is logged at most once a minute. */
export async function retry<Result>(attempt: () => Promise<Result>, signal: AbortSignal, log: JobLog): Promise<Result> {
  let obstacles: PurserError[] = [];
  const toldAt = new Map<string, number>();
  for (let attempts = 1; ; attempts++) {
    try {
      return await attempt();
    } catch (error) {
      if (!isTransient(error)) throw error;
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
    await pause(withJitter(backOffMs(BACK_OFF, attempts)), signal);
    if (signal.aborted) throw new AggregateError(obstacles.map(outOfTime));
  }
}

function outOfTime({ message, next, location }: PurserError): PurserError {
  const advice = `${forThisJob(next)} To wait longer, raise -timeout.`;
  return new PurserError('unavailable', `time is up, and ${message}`, advice, location);
}

/** Trims what applies only to renders from the advice of the shared clients. No decision depends on the result. */
function forThisJob(advice: string): string {
  return advice.replace(HOW_TO_WAIT_LONGER, '').replace(', then render again', '').trim();
}
