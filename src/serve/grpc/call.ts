import { constants, type IncomingHttpHeaders, type OutgoingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { sharedController } from '../../lib/time.ts';
import { readMessage, readOnlyMessage, writeMessage } from './frames.ts';
import { GRPC_RESPONSE, ignore, respond, timeoutOf } from './http2.ts';
import { Message } from './message.ts';
import { type Code, codeOf, Status } from './status.ts';
import type { Reply, Upstream } from './upstream.ts';

/** Bounds the wait for a request from a client that set no deadline. */
const LONGEST_ARRIVAL_MS = 60_000;

/** One call from a client, from its headers to its status. */
export class Call {
  readonly path: string;
  /** What the log says about the call. Never a secret value. */
  readonly facts: Record<string, string | string[]> = {};
  /** Resolves when the call has its status. */
  readonly outcome: Promise<Code>;
  /** Whether more messages may follow the one that was received. */
  isStreaming = false;
  readonly #ending = sharedController();
  readonly #deadline: number;
  #settle: (code: Code) => void = ignore;
  #trailers: OutgoingHttpHeaders = {};
  #reply: Reply | undefined;

  constructor(
    private readonly stream: ServerHttp2Stream,
    private readonly headers: IncomingHttpHeaders,
    private readonly upstream: Upstream,
  ) {
    this.path = headers[':path'] ?? '';
    this.outcome = new Promise((resolve) => {
      this.#settle = resolve;
    });
    const timeout = timeoutOf(headers);
    this.#deadline = performance.now() + timeout;
    const timer = Number.isFinite(timeout) ? setTimeout(() => this.#expire(), timeout) : undefined;
    stream.on('error', ignore).on('close', () => {
      clearTimeout(timer);
      this.#conclude('Canceled');
    });
  }

  /** Fires when the call is over, for whatever reason. */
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
        respond(this.stream, headers, () => this.#trailers);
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

  /** The request. Of a streaming call it is the first message, and `forward` sends the others after it. */
  async receive(maxBytes: number, isStreaming: boolean): Promise<Message> {
    this.isStreaming = isStreaming;
    const timer = setTimeout(() => this.#expire(), LONGEST_ARRIVAL_MS);
    const bytes = await (isStreaming ? readMessage : readOnlyMessage)(this.stream, maxBytes).finally(() =>
      clearTimeout(timer),
    );
    if (!bytes) throw Status.of('Internal', 'the call holds no message');
    return Message.parse(bytes);
  }

  /** Makes this call of the repo-server, with `request` in place of the client's. */
  async forward(request: Message): Promise<Message> {
    const rest = this.isStreaming ? this.stream : undefined;
    this.#reply = await this.upstream.exchange(this.#headersFor(this.path), request.toBytes(), this.signal, rest);
    return Message.parse(this.#reply.message);
  }

  /** Makes another call of the repo-server, with this one's metadata and deadline. */
  async ask(path: string, request: Message): Promise<Message> {
    const { message } = await this.upstream.exchange(this.#headersFor(path), request.toBytes(), this.signal);
    return Message.parse(message);
  }

  /** Succeeds with `response`, and the metadata that the repo-server gave. */
  answer(response: Message): void {
    if (!this.#isOpen) return;
    const { 'content-length': _length, ...headers } = this.#reply?.headers ?? {};
    respond(this.stream, { ...GRPC_RESPONSE, ...headers }, () => this.#trailers);
    writeMessage(this.stream, response.toBytes());
    this.end(this.#reply?.trailers ?? { 'grpc-status': 0 });
  }

  /** Only the first status counts. */
  end(trailers: OutgoingHttpHeaders): void {
    if (!this.#isOpen) return;
    this.#trailers = trailers;
    if (this.stream.headersSent) this.stream.end();
    else this.stream.respond({ ...GRPC_RESPONSE, ...trailers }, { endStream: true });
    this.#conclude(codeOf(trailers));
    // What the client is still sending has nowhere to go.
    this.stream.unpipe().resume();
  }

  get #isOpen(): boolean {
    return !this.signal.aborted && !this.stream.closed && !this.stream.destroyed;
  }

  #conclude(code: Code): void {
    this.#settle(code);
    this.#ending.abort(code);
  }

  /** Also lets go of an answer that the client is too slow to take. */
  #expire(): void {
    if (!this.stream.headersSent) this.end(Status.of('DeadlineExceeded', 'the deadline passed').trailers);
    this.#conclude('DeadlineExceeded');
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
