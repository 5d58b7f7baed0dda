import { constants, type IncomingHttpHeaders, type OutgoingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { sharedController } from '../../lib/time.ts';
import { Message } from './message.ts';
import { codeOf, StatusError } from './status.ts';
import { ignore, readBytes, readMessage, readOnlyMessage, writeMessage } from './transport.ts';
import type { Reply, Upstream } from './upstream.ts';

const GRPC_RESPONSE = { ':status': 200, 'content-type': 'application/grpc' };
const MS_PER_UNIT: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };
/** The most that `grpc-timeout` can say in milliseconds, and within what a timer can wait. */
const LONGEST_TIMEOUT_MS = 99_999_999;
/** Bounds the wait for a request from a client that set no deadline. */
const LONGEST_ARRIVAL_MS = 60_000;

/** One call from a client, from its headers to its status. */
export class Call {
  readonly path: string;
  /** What the log says about the call. Never a secret value. */
  readonly facts: Record<string, string | string[]> = {};
  /** Whether more messages may follow the one that was received. */
  isStreaming = false;
  readonly #ending = sharedController();
  readonly #deadline: number;
  #trailers: OutgoingHttpHeaders = {};
  #reply: Reply | undefined;
  #rest: Buffer | undefined;

  constructor(
    readonly stream: ServerHttp2Stream,
    private readonly headers: IncomingHttpHeaders,
    private readonly upstream: Upstream,
  ) {
    this.path = headers[':path'] ?? '';
    const timeout = timeoutOf(headers);
    this.#deadline = performance.now() + timeout;
    const timer = Number.isFinite(timeout) ? setTimeout(() => this.#expire(), timeout) : undefined;
    stream.on('error', ignore).on('close', () => {
      clearTimeout(timer);
      this.#ending.abort('Canceled');
    });
  }

  /** Fires when the call is over, for whatever reason. Its `reason` is the `Code` of the status. */
  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  get remainingMs(): number {
    return this.#deadline - performance.now();
  }

  /** Joins the call to the repo-server, byte for byte and in both directions. */
  passThrough(): void {
    const outgoing = this.upstream.open(this.headers, this.signal);
    let trailers: IncomingHttpHeaders | undefined;
    outgoing.on('response', (headers) => {
      if ('grpc-status' in headers) {
        trailers = headers;
        outgoing.resume();
      } else if (this.#isOpen) {
        this.#respond(headers);
        outgoing.pipe(this.stream, { end: false });
      }
    });
    outgoing.on('trailers', (given) => {
      trailers = given;
    });
    outgoing.on('end', () => this.end(trailers ?? this.upstream.failureOf(outgoing).trailers));
    outgoing.on('close', () =>
      this.end((!this.stream.headersSent && trailers) || this.upstream.failureOf(outgoing).trailers),
    );
    this.stream.pipe(outgoing);
  }

  /** The request. Of a streaming call it is the first message, and the others stay in `stream`. */
  async receive(maxBytes: number, isStreaming: boolean): Promise<Message> {
    this.isStreaming = isStreaming;
    const timer = setTimeout(() => this.#expire(), LONGEST_ARRIVAL_MS);
    const bytes = await (isStreaming ? readMessage : readOnlyMessage)(this.stream, maxBytes).finally(() =>
      clearTimeout(timer),
    );
    if (!bytes) throw StatusError.of('Internal', 'the call holds no message');
    return Message.parse(bytes);
  }

  /** Takes in the other messages of a streaming call, so that `forward` can send them after the first, any number of times. */
  async receiveRest(maxBytes: number): Promise<void> {
    this.#rest = await readBytes(this.stream, maxBytes + 1);
    if (this.#rest.length > maxBytes)
      throw StatusError.of('ResourceExhausted', `the upload is larger than the gateway's limit (${maxBytes})`);
  }

  /** Makes this call of the repo-server, with `request` in place of the client's. */
  async forward(request: Message): Promise<Message> {
    this.#reply = await this.upstream.request(this.#headersFor(this.path), request.toBytes(), this.signal, this.#rest);
    return Message.parse(this.#reply.message);
  }

  /** Makes another call of the repo-server, with this one's metadata and deadline. */
  async ask(path: string, request: Message): Promise<Message> {
    const { message } = await this.upstream.request(this.#headersFor(path), request.toBytes(), this.signal);
    return Message.parse(message);
  }

  /** Succeeds with `response`, and the metadata that the repo-server gave. */
  answer(response: Message): void {
    if (!this.#isOpen) return;
    const { 'content-length': _length, ...headers } = this.#reply?.headers ?? {};
    this.#respond({ ...GRPC_RESPONSE, ...headers });
    writeMessage(this.stream, response.toBytes());
    this.end(this.#reply?.trailers ?? { 'grpc-status': 0 });
  }

  /** Ends the call with the status in `trailers`, unless it has ended already. */
  end(trailers: OutgoingHttpHeaders): void {
    if (!this.#isOpen) return;
    this.#trailers = trailers;
    if (this.stream.headersSent) this.stream.end();
    else this.stream.respond({ ...GRPC_RESPONSE, ...trailers }, { endStream: true });
    this.#ending.abort(codeOf(trailers));
    // What the client is still sending has nowhere to go.
    this.stream.unpipe().resume();
  }

  get #isOpen(): boolean {
    return !this.signal.aborted && !this.stream.closed && !this.stream.destroyed;
  }

  /** Sends the headers of a response that has a body. The status follows in trailers when that has ended. */
  #respond(headers: OutgoingHttpHeaders): void {
    this.stream.respond(headers, { waitForTrailers: true });
    this.stream.once('wantTrailers', () => this.stream.sendTrailers(this.#trailers));
  }

  /** Ends the call at its deadline. The reset also frees an answer that the client is too slow to take. */
  #expire(): void {
    if (!this.stream.headersSent) this.end(StatusError.of('DeadlineExceeded', 'the deadline passed').trailers);
    this.#ending.abort('DeadlineExceeded');
    setImmediate(() => this.stream.close(constants.NGHTTP2_CANCEL));
  }

  /** Without the offer of compression, since the gateway has to read the answer. */
  #headersFor(path: string): OutgoingHttpHeaders {
    const { 'grpc-accept-encoding': _offer, 'content-length': _length, ...headers } = this.headers;
    const timeout = Number.isFinite(this.#deadline) && {
      'grpc-timeout': `${Math.max(1, Math.ceil(this.remainingMs))}m`,
    };
    return { ...headers, ...timeout, ':path': path };
  }
}

/** Infinity if the caller set no deadline. */
function timeoutOf(headers: IncomingHttpHeaders): number {
  const [, amount, unit = ''] = /^(\d{1,8})([HMSmun])$/.exec(String(headers['grpc-timeout'])) ?? [];
  return amount ? Math.min(Number(amount) * (MS_PER_UNIT[unit] as number), LONGEST_TIMEOUT_MS) : Infinity;
}
