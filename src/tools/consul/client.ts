import { addAbortListener } from 'node:events';
import { PurserError } from '../../lib/errors/error.ts';
import { HttpClient, type HttpRequest, Unreachable, type WholeResponse } from '../../lib/http/client.ts';
import type { Value } from '../../lib/yaml/value.ts';
import { judge, quote, type Verdict } from './answers.ts';
import type { Access } from './options.ts';
import { explainUnreachable } from './unreachable.ts';

/** A server without a leader holds a request for seven seconds before it says so. */
const REQUEST_TIMEOUT_MS = 15_000;

const MEANINGS: Record<Verdict, [PurserError['code'], string]> = {
  // Only where absence is no answer: another job has removed the object, or this server lags behind the leader.
  absent: ['unavailable', 'Check that all addresses are servers of one cluster, and that ACL replication works.'],
  passing: ['unavailable', "See the server's log. In a secondary datacenter, check that ACL replication works."],
  bootstrapped: ['identity', 'Pass a token that has acl = "write" with -bootstrap-token-file.'],
  denied: ['denied', 'Use a token that has acl = "write". To give servers their tokens, it also needs agent write.'],
  'acls-disabled': ['settings', 'Set acl.enabled = true on the servers.'],
  refused: ['input', 'Correct the flag or the setting of Consul that the answer names.'],
};

export class Refusal extends PurserError {
  constructor(
    readonly verdict: Verdict,
    message: string,
  ) {
    super(MEANINGS[verdict][0], message, MEANINGS[verdict][1]);
  }
}

/** One server, as one token sees it. Nothing is retried here: after a failure the job looks at everything again. */
export class ConsulClient {
  constructor(
    /** HOST:PORT */
    readonly address: string,
    private readonly access: Access,
    private readonly signal: AbortSignal,
    private readonly token?: string,
  ) {}

  as(token: string): ConsulClient {
    return new ConsulClient(this.address, this.access, this.signal, token);
  }

  at(address: string): ConsulClient {
    return new ConsulClient(address, this.access, this.signal, this.token);
  }

  until(signal: AbortSignal): ConsulClient {
    return new ConsulClient(this.address, this.access, signal, this.token);
  }

  /** Undefined if Consul knows no such object, or does not know the token. */
  async find(path: string): Promise<Value | undefined> {
    try {
      return await this.send('GET', path);
    } catch (error) {
      if (error instanceof Refusal && error.verdict === 'absent') return undefined;
      throw error;
    }
  }

  async send(
    method: HttpRequest['method'],
    path: string,
    body?: Value,
    timeoutMs = REQUEST_TIMEOUT_MS,
  ): Promise<Value | undefined> {
    const { status, json, text } = await this.#exchange(method, path, body, timeoutMs);
    // A page that passed for an empty answer would have the job create everything anew.
    const isJson = json !== undefined || (method !== 'GET' && text === '');
    if (status === 200 && isJson) return json;
    const words = status === 200 ? 'not JSON' : quote(text, this.token);
    const message = `Consul at ${this.address} answered ${method} /v1/${path} with HTTP ${status}: ${words}`;
    throw new Refusal(judge(status, text), message);
  }

  async #exchange(
    method: HttpRequest['method'],
    path: string,
    json: Value | undefined,
    timeoutMs: number,
  ): Promise<WholeResponse> {
    const { isHttps, ca, serverName } = this.access;
    const http = new HttpClient('Consul', { tls: { ca, servername: serverName }, maxConnections: 1 });
    const url = new URL(`${isHttps ? 'https' : 'http'}://${this.address}/v1/${path}`);
    const request = new AbortController();
    const timer = setTimeout(() => request.abort(), timeoutMs);
    const listener = addAbortListener(this.signal, () => request.abort());
    try {
      const headers = { 'X-Consul-Token': this.token };
      return await http.sendOnce({ method, url, headers, json, signal: request.signal });
    } catch (error) {
      throw error instanceof Unreachable ? explainUnreachable(error, this.address, this.access) : error;
    } finally {
      clearTimeout(timer);
      listener[Symbol.dispose]();
      request.abort();
    }
  }
}
