import { sharedController } from '../../lib/time.ts';
import type { Call } from '../grpc/call.ts';

/** Stopping this long before the caller does leaves time to say why. */
const MARGIN_MS = 1000;

/** Limits how long one call waits for stores. The time that the repo-server takes is not counted. */
export class StoreClock {
  readonly #controller = sharedController();
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly call: Call) {
    call.signal.addEventListener('abort', () => this.#expire());
    if (call.signal.aborted) this.#expire();
  }

  /** Fires when the time is up or the call is over. That also closes the connections to the stores. */
  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  start(seconds: number): void {
    this.stop();
    if (this.signal.aborted) return;
    const { remainingMs } = this.call;
    const ms = Math.min(seconds * 1000, Math.max(remainingMs - MARGIN_MS, remainingMs * 0.8));
    this.#timer = setTimeout(() => this.#expire(), ms);
  }

  /** Runs the clock for the length of `action`. */
  run<Result>(seconds: number, action: () => Promise<Result>): Promise<Result> {
    this.start(seconds);
    return action().finally(() => this.stop());
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  #expire(): void {
    this.stop();
    this.#controller.abort(this.call.signal.reason);
  }
}
