import { addAbortListener } from 'node:events';
import {
  type ClientHttp2Session,
  type ClientHttp2Stream,
  connect,
  type IncomingHttpHeaders,
  type OutgoingHttpHeaders,
  type SecureClientSessionOptions,
} from 'node:http2';
import { systemCode } from '../../lib/errors/error.ts';
import { codeOf, StatusError } from './status.ts';
import { ignore, readOnlyMessage, SESSION_OPTIONS, widenWindow, writeMessage } from './transport.ts';

/** A connection runs out of stream numbers after 2^30 calls. */
const CALLS_PER_SESSION = 1_000_000;

export interface Reply {
  headers: IncomingHttpHeaders;
  message: Buffer;
  trailers: IncomingHttpHeaders;
}

/** The repo-server. All calls share one connection, which is opened again when it is lost. */
export class Upstream {
  #session: ClientHttp2Session | undefined;
  #calls = 0;

  /** `tls` is asked for each connection, so that a renewed certificate is used. Without it, the link is plain. */
  constructor(
    private readonly address: string,
    private readonly tls: (() => SecureClientSessionOptions) | undefined,
    private readonly maxMessageBytes: number,
  ) {}

  /** Starts a call, which `signal` cancels. A failure shows as a stream that closes without trailers. */
  open(headers: OutgoingHttpHeaders, signal: AbortSignal): ClientHttp2Stream {
    const routing = { ':scheme': this.tls ? 'https' : 'http', ':authority': this.address };
    const cancellation = new AbortController();
    const stream = this.#connect().request(
      { ...headers, ...routing },
      { signal: cancellation.signal, endStream: false },
    );
    // A stream that has ended in both directions is not reset: servers hang up on a client that resets many.
    const listener = addAbortListener(signal, () => {
      if (!stream.readableEnded || !stream.writableEnded) cancellation.abort();
    });
    return stream.on('error', ignore).on('close', () => listener[Symbol.dispose]());
  }

  /** Sends `message`, then the frames in `rest`, and reads the one answer. Any status but OK is thrown. */
  async request(headers: OutgoingHttpHeaders, message: Buffer, signal: AbortSignal, rest?: Buffer): Promise<Reply> {
    const stream = this.open(headers, signal);
    let first: IncomingHttpHeaders = {};
    let trailers: IncomingHttpHeaders | undefined;
    stream.on('response', (given) => {
      first = given;
      if ('grpc-status' in given) trailers = given;
    });
    stream.on('trailers', (given) => {
      trailers = given;
    });
    writeMessage(stream, message);
    stream.end(rest);

    const answer = await readOnlyMessage(stream, this.maxMessageBytes).catch((error) => {
      throw stream.destroyed && !trailers ? this.failureOf(stream) : error;
    });
    if (!trailers) throw this.failureOf(stream);
    if (codeOf(trailers) !== 'OK') throw new StatusError(trailers);
    if (!answer) throw StatusError.of('Internal', 'the repo-server reported success and sent no answer');
    return { headers: first, message: answer, trailers };
  }

  /** Why a stream ended without a status. */
  failureOf({ errored }: ClientHttp2Stream): StatusError {
    const reason = systemCode(errored?.cause) ?? systemCode(errored) ?? 'the connection ended';
    return StatusError.of(
      'Unavailable',
      `the gateway got no answer from the repo-server at ${this.address} (${reason})`,
    );
  }

  close(): void {
    this.#session?.destroy();
  }

  #connect(): ClientHttp2Session {
    if (++this.#calls % CALLS_PER_SESSION === 0) this.#session?.close();
    if (this.#session && !this.#session.closed && !this.#session.destroyed) return this.#session;
    const url = `${this.tls ? 'https' : 'http'}://${this.address}`;
    this.#session = connect(url, { ...SESSION_OPTIONS, ...this.tls?.() }, widenWindow).on('error', ignore);
    return this.#session;
  }
}
