import { once } from 'node:events';
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Call } from '../grpc/call.ts';
import type { Code } from '../grpc/status.ts';
import { describeMetrics, log } from '../monitoring.ts';

/** No label comes from a request's content, so none can hold a value or grow without bound. */
export class Metrics {
  readonly registry = new Registry();
  readonly #describe = describeMetrics('purser_gateway', this.registry);
  readonly #calls = new Counter(this.#describe('calls_total', 'Finished calls', 'method', 'code'));
  readonly #seconds = new Histogram({
    ...this.#describe('call_duration_seconds', "Duration of calls, with the repo-server's share", 'method'),
    buckets: [0.005, 0.025, 0.1, 0.5, 1, 5, 15, 60],
  });
  readonly #running = new Gauge(this.#describe('running_calls', 'Calls in progress'));
  readonly settingsValid = new Gauge(this.#describe('settings_valid', 'Whether the settings file is the one in force'));
  readonly renders = new Gauge(this.#describe('renders', 'Renders that are running, or waiting for a worker', 'state'));
  readonly reads = new Counter(
    this.#describe('reads_total', 'Reads of a secret: cached, fetched or failed', 'store', 'result'),
  );

  /** Counts a call that has just arrived, and logs it when it ends. */
  async observe(call: Call, isIntercepted: boolean): Promise<void> {
    const name = call.path.slice(call.path.lastIndexOf('/') + 1).slice(0, 100);
    const method = isIntercepted ? name : 'other';
    const stopClock = this.#seconds.startTimer({ method });
    this.#running.inc();
    await once(call.signal, 'abort');
    const code: Code = call.signal.reason;
    this.#running.dec();
    this.#calls.inc({ method, code });
    const ms = Math.round(stopClock() * 1000);
    log(code === 'OK' ? 'info' : 'warning', 'finished call', { method: name, code, ms, ...call.facts });
  }
}
