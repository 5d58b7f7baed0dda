import {
  createSecureServer,
  createServer,
  type Http2SecureServer,
  type Http2Server,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from 'node:http2';
import type { Socket } from 'node:net';
import type { TLSSocket, TlsOptions } from 'node:tls';
import { systemCode } from '../../lib/errors/error.ts';
import { ignore, SESSION_OPTIONS, widenWindow } from './transport.ts';

const HANDSHAKE_TIMEOUT_MS = 10_000;
const IDLE_TIMEOUT_MS = 300_000;
const HUNG_UP = /^(ECONNRESET|EPIPE)$/;

/** Accepts connections, and keeps track of them so that it can stop without cutting a call short. */
export class Listener {
  readonly server: Http2Server | Http2SecureServer;
  readonly #sockets = new Set<Socket>();
  readonly #sessions = new Set<ServerHttp2Session>();
  readonly #streams = new Set<ServerHttp2Stream>();

  constructor(
    tls: TlsOptions | undefined,
    onStream: (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => void,
  ) {
    this.server = tls
      ? createSecureServer({ ...SESSION_OPTIONS, ...tls, handshakeTimeout: HANDSHAKE_TIMEOUT_MS })
      : createServer(SESSION_OPTIONS);
    this.server.on('connection', (socket: Socket) => track(this.#sockets, socket));
    this.server.on('session', (session: ServerHttp2Session) => {
      track(this.#sessions, session);
      widenWindow(session);
      session.on('error', ignore).setTimeout(IDLE_TIMEOUT_MS, () => session.close());
    });
    this.server.on('stream', (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
      track(this.#streams, stream);
      onStream(stream, headers);
    });
  }

  /** Reports clients that fail the handshake, and so make no call. A probe that only opens the port is not reported. */
  onRefusal(report: (reason: string) => void): void {
    // Go's gRPC ends every connection with a GOAWAY frame that Node takes for an error. By then the handshake is over.
    const greeted = new WeakSet<ServerHttp2Session>();
    this.server.on('session', (session: ServerHttp2Session) => {
      session.once('remoteSettings', () => greeted.add(session));
    });
    this.server.on('sessionError', (error: Error, session: ServerHttp2Session) => {
      if (!greeted.has(session) && !HUNG_UP.test(systemCode(error) ?? ''))
        report(systemCode(error) ?? 'protocol error');
    });
    this.server.on('tlsClientError', (error, socket: TLSSocket & { _parent?: Socket }) => {
      // Only the TCP socket underneath counts the bytes of a handshake.
      if (socket._parent?.bytesRead === 0) return;
      // Argo CD drops a connection that it has opened and not needed, often in the middle of the handshake.
      if (!socket.authorizationError && HUNG_UP.test(systemCode(error) ?? '')) return;
      report(String(socket.authorizationError ?? systemCode(error)));
    });
  }

  /** New connections get these certificates. */
  renew(tls: TlsOptions): void {
    if ('setSecureContext' in this.server) this.server.setSecureContext(tls);
  }

  /** Takes no new call, and waits for the running ones until `giveUp` fires. */
  async drain(giveUp: Promise<void>): Promise<void> {
    const allClosed = new Promise((resolve) => this.server.close(resolve));
    for (const session of this.#sessions) session.close();
    const streams = [...this.#streams].map((stream) => new Promise((resolve) => stream.once('close', resolve)));
    await Promise.race([Promise.all(streams), giveUp]);
    // The last answers may still be on their way out. A connection that never spoke is not waited for.
    await Promise.race([allClosed, new Promise((resolve) => setTimeout(resolve, 1000))]);
    for (const socket of this.#sockets) socket.destroy();
  }
}

function track<Item extends { once(event: 'close', listener: () => void): unknown }>(
  items: Set<Item>,
  item: Item,
): void {
  items.add(item);
  item.once('close', () => items.delete(item));
}
