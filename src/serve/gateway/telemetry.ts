import { Counter, Gauge, Histogram, Registry } from 'prom-client';

/** No label comes from a request's content, so none can hold a value or grow without bound. */
export class Metrics {
  readonly registry = new Registry();
  readonly calls = new Counter({
    name: 'purser_gateway_calls_total',
    help: 'Finished calls',
    labelNames: ['method', 'code'],
    registers: [this.registry],
  });
  readonly seconds = new Histogram({
    name: 'purser_gateway_call_duration_seconds',
    help: "Duration of calls, with the repo-server's share",
    labelNames: ['method'],
    buckets: [0.005, 0.025, 0.1, 0.5, 1, 5, 15, 60],
    registers: [this.registry],
  });
  readonly running = new Gauge({
    name: 'purser_gateway_running_calls',
    help: 'Calls in progress',
    registers: [this.registry],
  });
  readonly reads = new Counter({
    name: 'purser_gateway_reads_total',
    help: 'Reads of a secret: cached, fetched or failed',
    labelNames: ['store', 'result'],
    registers: [this.registry],
  });
}
