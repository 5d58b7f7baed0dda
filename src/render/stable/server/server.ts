// The stand-in for an API server that Helm's `lookup` talks to. It answers only GET, and only on loopback.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { formatJson } from '../../../lib/yaml/json.ts';
import type { Value } from '../../../lib/yaml/value.ts';

/** Answers the path of one request, or with undefined says that there is no such object. */
export type Responder = (segments: string[], accept: string) => Value | undefined | Promise<Value | undefined>;

/** A template string on its way to `tpl` travels in the URL. */
const MAX_REQUEST_BYTES = 16 * 1024 * 1024;

export class LookupServer implements Disposable {
  readonly #server = createServer({ maxHeaderSize: MAX_REQUEST_BYTES, keepAliveTimeout: 60_000 });
  readonly #listening = once(this.#server.listen(0, '127.0.0.1'), 'listening');
  readonly #runs = new Map<string, { respond: Responder; errors: unknown[] }>();

  constructor() {
    this.#server.on('request', async (request, response) => {
      const [status, body] = await this.#answer(request);
      const type = request.headers.accept?.includes('apidiscovery') && status === 200 ? AGGREGATED : 'application/json';
      response.setHeader('Content-Type', type).statusCode = status;
      response.end(formatJson(body));
    });
  }

  /**
   * Runs `action` with a URL at which `respond` answers, and throws what `respond` threw. Helm sends no token over
   * plain HTTP, so the URL itself is the secret that keeps other processes out.
   */
  async serve<T>(respond: Responder, action: (url: string) => Promise<T>): Promise<T> {
    await this.#listening;
    const prefix = randomUUID();
    const errors: unknown[] = [];
    this.#runs.set(prefix, { respond, errors });
    try {
      const result = await action(`http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/${prefix}`);
      if (errors.length > 0) throw errors[0];
      return result;
    } finally {
      this.#runs.delete(prefix);
    }
  }

  async #answer({ method, url = '', headers }: IncomingMessage): Promise<[number, Value]> {
    const [, prefix = '', ...segments] = (url.split('?', 1)[0] as string).split('/');
    const run = this.#runs.get(prefix);
    if (!run || method !== 'GET') return failure(403, 'Forbidden');
    try {
      const body = await run.respond(segments.map(decodeURIComponent), headers.accept ?? '');
      return body === undefined ? failure(404, 'NotFound') : [200, body];
    } catch (error) {
      run.errors.push(error);
      return failure(403, 'Forbidden');
    }
  }

  [Symbol.dispose](): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }
}

const AGGREGATED = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

function failure(code: number, reason: string): [number, Value] {
  return [code, { apiVersion: 'v1', kind: 'Status', status: 'Failure', reason, code }];
}
