// The few parts of the Kubernetes API that Helm uses.

import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { PurserError } from '../../../lib/errors/error.ts';
import { formatJson, parseJson } from '../../../lib/yaml/json.ts';
import type { Value, ValueMap } from '../../../lib/yaml/value.ts';
import type { ObjectName } from '../fields.ts';
import { CHANNEL } from '../template/helpers.ts';

/** What `helm template` would tell a chart about the cluster. Given a server, Helm 4 asks that instead. */
export interface Capabilities {
  gitVersion: string;
  major: string;
  minor: string;
  apiVersions: string[];
}

export interface ApiResource {
  name: string;
  kind: string;
  namespaced: boolean;
}

export interface Backend {
  capabilities: () => Promise<Capabilities>;
  resources: (apiVersion: string) => Promise<ApiResource[]>;
  /** With an empty name, a list. */
  lookup: (name: ObjectName) => Promise<ValueMap | undefined>;
  /** A question from a rewritten template. */
  answer: (question: Value | undefined) => Promise<ValueMap>;
}

const CHANNEL_RESOURCES = [{ name: 'calls', kind: 'Call', namespaced: false }];

export function routes(backend: Backend): Responder {
  return async ([root, ...path], accept) => {
    if (root === 'version') {
      const { gitVersion, major, minor } = await backend.capabilities();
      return { gitVersion, major, minor };
    }
    if (path.length === 0)
      return accept.includes('apidiscovery')
        ? discovery(root === 'api' ? (await backend.capabilities()).apiVersions : [])
        : undefined;
    // For a kind that the cluster lacks, Helm goes on to ask for /api/NAME.
    if (root !== 'apis' && (root !== 'api' || path[0] !== 'v1')) return undefined;

    const apiVersion = path.splice(0, root === 'api' ? 1 : 2).join('/');
    const resources = apiVersion === CHANNEL ? CHANNEL_RESOURCES : await backend.resources(apiVersion);
    if (path.length === 0) {
      return {
        apiVersion: 'v1',
        kind: 'APIResourceList',
        groupVersion: apiVersion,
        resources: resources.map((each) => ({ ...each })),
      };
    }
    if (apiVersion === CHANNEL) {
      return {
        apiVersion,
        kind: 'Call',
        ...(await backend.answer(parseJson(Buffer.from(path[1] ?? '', 'base64').toString()))),
      };
    }

    const namespace = path[0] === 'namespaces' && path.length > 2 ? (path.splice(0, 2)[1] as string) : '';
    const [plural, name = '', ...more] = path;
    const resource = resources.find((each) => each.name === plural);
    if (more.length > 0)
      throw new PurserError('input', 'the chart looks up a name that holds a slash', 'Correct the chart.');
    return resource && backend.lookup({ apiVersion, kind: resource.kind, namespace, name });
  };
}

/**
 * Helm lists a kind by joining it to its group version as a path. So as kinds of `v1` that start with `../`, the
 * entries come out exactly as given, and in one request: asked group by group, a large cluster's take seconds.
 */
function discovery(apiVersions: readonly string[]): Value {
  const resources = apiVersions.map((entry, index) => ({
    resource: `r${index}`,
    responseKind: { version: 'v1', kind: `../${entry}` },
  }));
  const items =
    resources.length > 0 ? [{ metadata: {}, versions: [{ version: 'v1', freshness: 'Current', resources }] }] : [];
  return { apiVersion: 'apidiscovery.k8s.io/v2', kind: 'APIGroupDiscoveryList', items };
}

// The stand-in for an API server that Helm's `lookup` talks to. It answers only GET, and only on loopback.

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
