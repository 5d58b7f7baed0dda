// The few parts of the Kubernetes API that Helm uses.
import { PurserError } from '../../../lib/errors/error.ts';
import { parseJson } from '../../../lib/yaml/json.ts';
import type { Value, ValueMap } from '../../../lib/yaml/value.ts';
import type { ObjectName } from '../fields.ts';
import { CHANNEL } from '../template/helpers.ts';
import type { Responder } from './server.ts';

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
