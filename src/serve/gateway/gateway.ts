import { unescape as percentDecode } from 'node:querystring';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Settings } from '../../access/settings/schema.ts';
import { METHODS } from '../../argocd/protocol.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { report } from '../../lib/errors/report.ts';
import { type Endpoint, listenOn } from '../../lib/http/listen.ts';
import type { Environment } from '../../lib/process/run.ts';
import { Call } from '../grpc/call.ts';
import { Listener } from '../grpc/listener.ts';
import { Message } from '../grpc/message.ts';
import { Status } from '../grpc/status.ts';
import { Upstream } from '../grpc/upstream.ts';
import { log, monitoringServer } from '../monitoring.ts';
import { type Interceptor, interceptors } from './interceptors.ts';
import { reportUnreachableStores } from './store-check.ts';
import { Metrics } from './telemetry.ts';
import { serverTls, type TlsFiles, upstreamTls } from './tls.ts';

export interface GatewayOptions {
  listen: Endpoint;
  monitoring?: Endpoint;
  /** HOST:PORT */
  upstream: string;
  /** Undefined for a plain connection. */
  tls?: TlsFiles;
  upstreamTls?: TlsFiles;
  maxMessageBytes: number;
  shutdownSeconds: number;
}

const CERTIFICATE_RELOAD_MS = 60_000;
const HEALTH_TIMEOUT_MS = 2000;
/** The answer of gRPC's health service when all is well. */
const SERVING = Buffer.from([8, 1]);

/** Serves until `stop` resolves, and then until the running calls have finished. */
export async function serve(
  options: GatewayOptions,
  settings: Settings,
  env: Environment,
  stop: Promise<unknown>,
): Promise<void> {
  const { maxMessageBytes } = options;
  const metrics = new Metrics();
  const upstream = new Upstream(
    options.upstream,
    options.upstreamTls && upstreamTls(options.upstreamTls),
    maxMessageBytes,
  );
  const routes = interceptors(settings, env, metrics);
  const tls = options.tls && (await serverTls(options.tls));
  const listener = new Listener(tls?.(), (stream, headers) => {
    const call = new Call(stream, headers, upstream);
    const interceptor = routes.get(call.path);
    void observe(call, metrics, interceptor !== undefined);
    handle(call, interceptor, maxMessageBytes).catch((error) => call.end(statusFor(error, call).trailers));
  });
  listener.onRefusal((reason) => {
    log('warning', 'refused a connection', {
      reason,
      next: "Compare the client's TLS settings with --plaintext and --client-ca.",
    });
  });

  const port = await listenOn(listener.server, options.listen);
  const isReady = async (): Promise<boolean> => listener.server.listening && isServing(upstream);
  const metricsPort = options.monitoring && (await listenOn(monitoringServer(metrics, isReady), options.monitoring));
  const renew = (): void => {
    try {
      if (tls) listener.renew(tls());
    } catch (error) {
      log('error', 'keeping the old certificate', { error: report(error) });
    }
  };
  setInterval(renew, CERTIFICATE_RELOAD_MS).unref();
  process.on('SIGHUP', renew);
  log('info', 'listening', { host: options.listen.host, port, metricsPort, upstream: options.upstream });
  void reportUnreachableStores(settings);

  await stop;
  log('info', 'finishing the running calls');
  await listener.drain(sleep(options.shutdownSeconds * 1000));
  upstream.close();
}

async function handle(call: Call, interceptor: Interceptor | undefined, maxMessageBytes: number): Promise<void> {
  if (!interceptor) return call.passThrough();
  const request = await call.receive(maxMessageBytes, call.path === METHODS.upload);
  call.answer(await interceptor(request, call));
}

/** Never Unavailable for a store that is down: Argo CD would wait for it three times over. */
function statusFor(error: unknown, call: Call): Status {
  if (error instanceof Status) return error;
  const text = report(error).trimEnd();
  call.facts.error = text;
  const errors = error instanceof AggregateError ? error.errors : [error];
  if (!errors.every((each) => each instanceof PurserError)) return Status.of('Internal', `purser gateway: ${text}`);
  const isRefusal = errors.every(({ code }) => code === 'denied' || code === 'policy' || code === 'identity');
  return Status.of(isRefusal ? 'PermissionDenied' : 'FailedPrecondition', `purser gateway: ${text}`);
}

async function observe(call: Call, metrics: Metrics, isIntercepted: boolean): Promise<void> {
  const name = call.path.slice(call.path.lastIndexOf('/') + 1).slice(0, 100);
  const method = isIntercepted ? name : 'other';
  const stopClock = metrics.seconds.startTimer({ method });
  metrics.running.inc();
  const code = await call.outcome;
  metrics.running.dec();
  metrics.calls.inc({ method, code });
  const ms = Math.round(stopClock() * 1000);
  log(code === 'OK' ? 'info' : 'warning', 'finished call', { method: name, code, ms, ...call.facts });
}

async function isServing(upstream: Upstream): Promise<boolean> {
  const headers = { ':method': 'POST', ':path': METHODS.health, 'content-type': 'application/grpc', te: 'trailers' };
  return upstream.exchange(headers, Message.EMPTY.toBytes(), AbortSignal.timeout(HEALTH_TIMEOUT_MS)).then(
    ({ message }) => message.equals(SERVING),
    (error) => {
      const reason =
        error instanceof Status
          ? percentDecode(String(error.trailers['grpc-message'] ?? error.message))
          : report(error);
      log('warning', 'the repo-server is not ready', {
        reason,
        next: 'Check the --upstream flags against its TLS settings.',
      });
      return false;
    },
  );
}
