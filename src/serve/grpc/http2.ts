// HTTP/2 as both sides of the proxy use it.
import type { Http2Session, IncomingHttpHeaders, OutgoingHttpHeaders, ServerHttp2Stream } from 'node:http2';

const STREAM_WINDOW_BYTES = 1 << 20;
const SESSION_WINDOW_BYTES = 16 << 20;

export const SESSION_OPTIONS = {
  // A header above 64 KiB breaks Node's whole connection. A peer that knows the limit fails only the one call.
  settings: { initialWindowSize: STREAM_WINDOW_BYTES, maxHeaderListSize: 65_535 },
  maxSendHeaderBlockLength: 1 << 20,
  // In megabytes. Node refuses new streams while more than this waits to be sent, and one message may be 100.
  maxSessionMemory: 4096,
};

export const GRPC_RESPONSE = { ':status': 200, 'content-type': 'application/grpc' };

export function widenWindow(session: Http2Session): void {
  if (!session.destroyed) session.setLocalWindowSize(SESSION_WINDOW_BYTES);
}

export function ignore(): void {}

/** Sends a response's headers. `trailers` is asked when the body has ended. */
export function respond(
  stream: ServerHttp2Stream,
  headers: OutgoingHttpHeaders,
  trailers: () => OutgoingHttpHeaders,
): void {
  stream.respond(headers, { waitForTrailers: true });
  stream.once('wantTrailers', () => stream.sendTrailers(trailers()));
}

const MS_PER_UNIT: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };
/** The most that `grpc-timeout` can say in milliseconds, and within what a timer can wait. */
const LONGEST_TIMEOUT_MS = 99_999_999;

/** Infinity if the caller set no deadline. */
export function timeoutOf(headers: IncomingHttpHeaders): number {
  const [, amount, unit = ''] = /^(\d{1,8})([HMSmun])$/.exec(String(headers['grpc-timeout'])) ?? [];
  return amount ? Math.min(Number(amount) * (MS_PER_UNIT[unit] as number), LONGEST_TIMEOUT_MS) : Infinity;
}
