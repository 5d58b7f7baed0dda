// The process of `purser gateway`: a gRPC proxy in front of the repo-server, which intercepts a few of its calls.

import { setTimeout as sleep } from 'node:timers/promises';
import type { Settings } from '../../access/settings/schema.ts';
import { DETAILS, HELM, METHODS, SOURCE, UPLOAD } from '../../argocd/protocol.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { report } from '../../lib/errors/report.ts';
import { type Endpoint, listenOn } from '../../lib/http/listen.ts';
import type { Environment } from '../../lib/process/run.ts';
import { Call } from '../grpc/call.ts';
import { Listener } from '../grpc/listener.ts';
import { Message } from '../grpc/message.ts';
import { StatusError } from '../grpc/status.ts';
import { Upstream } from '../grpc/upstream.ts';
import { log, monitoringServer } from '../monitoring.ts';
import { ReadCache } from './cache.ts';
import { GatewayState, generateManifest } from './generate.ts';
import { Metrics } from './metrics.ts';
import { isValuesFrom } from './request/values-from.ts';
import { reportUnreachableStores } from './store-check.ts';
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
export async function serveGateway(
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
  const routes = interceptors(new GatewayState(settings, env, new ReadCache(settings, env, metrics)));
  const tls = options.tls && (await serverTls(options.tls));
  const listener = new Listener(tls?.(), (stream, headers) => {
    const call = new Call(stream, headers, upstream);
    const interceptor = routes.get(call.path);
    void metrics.observe(call, interceptor !== undefined);
    handle(call, interceptor, maxMessageBytes).catch((error) => call.end(statusFor(error, call).trailers));
  });
  listener.onRefusal((reason) => {
    const next = "Compare the client's TLS settings with --plaintext and --client-ca.";
    log('warning', 'refused a connection', { reason, next });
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
  reportUnreachableStores(settings);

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

/** A store that is down does not give Unavailable: Argo CD tries such a call three times, and would wait as often. */
function statusFor(error: unknown, call: Call): StatusError {
  if (error instanceof StatusError) return error;
  const text = report(error).trimEnd();
  call.facts.error = text;
  const errors = error instanceof AggregateError ? error.errors : [error];
  if (!errors.every((each) => each instanceof PurserError))
    return StatusError.of('Internal', `purser gateway: ${text}`);
  const isRefusal = errors.every(({ code }) => code === 'denied' || code === 'policy' || code === 'identity');
  return StatusError.of(isRefusal ? 'PermissionDenied' : 'FailedPrecondition', `purser gateway: ${text}`);
}

async function isServing(upstream: Upstream): Promise<boolean> {
  const headers = { ':method': 'POST', ':path': METHODS.health, 'content-type': 'application/grpc', te: 'trailers' };
  try {
    const reply = await upstream.request(headers, Message.EMPTY.toBytes(), AbortSignal.timeout(HEALTH_TIMEOUT_MS));
    return reply.message.equals(SERVING);
  } catch (error) {
    const reason = error instanceof StatusError ? error.details : report(error);
    const next = 'Check the --upstream flags against its TLS settings.';
    log('warning', 'the repo-server is not ready', { reason, next });
    return false;
  }
}

/** Turns a request into its response, or throws. */
type Interceptor = (request: Message, call: Call) => Promise<Message>;

/** The calls that the gateway reads, by their paths. All others pass through unread. */
function interceptors(state: GatewayState): Map<string, Interceptor> {
  return new Map<string, Interceptor>([
    [METHODS.generate, (request, call) => generateManifest(request, (changed) => call.forward(changed), call, state)],
    [METHODS.upload, (first, call) => generateFromUpload(first, call, state)],
    [METHODS.details, (query, call) => call.forward(withoutValuesFrom(query))],
    [METHODS.updateRevision, (request, call) => call.forward(state.sent.applyTo(request))],
  ]);
}

function generateFromUpload(first: Message, call: Call, state: GatewayState): Promise<Message> {
  const request = first.message(UPLOAD.request);
  if (!request) throw StatusError.of('InvalidArgument', 'the upload does not start with its request');
  return generateManifest(request, (changed) => call.forward(first.with(UPLOAD.request, changed)), call, state);
}

/**
 * Leaves out the `valueFiles` that are references. GetAppDetails, which lists a chart's parameters in Argo CD's user
 * interface, names no project to read them as, and the repo-server would take them for files.
 */
function withoutValuesFrom(query: Message): Message {
  const source = query.message(DETAILS.source);
  const helm = source?.message(SOURCE.helm);
  const entries = helm?.texts(HELM.valueFiles) ?? [];
  if (!source || !helm || !entries.some(isValuesFrom)) return query;
  const files = entries.filter((entry) => !isValuesFrom(entry));
  return query.with(DETAILS.source, source.with(SOURCE.helm, helm.with(HELM.valueFiles, files)));
}
