// The only way from `doctor --live` to the API server. It gets, lists and asks for access reviews, which store nothing.

import { KubernetesClient } from '../../../access/kubernetes/client.ts';
import type { Connection } from '../../../access/kubernetes/connection.ts';
import { pathOf, type Resource } from '../../../access/kubernetes/resources.ts';
import { type ServiceAccount, userNameOf } from '../../../access/projects/project.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import { memo, once } from '../../../lib/memo.ts';
import { deadline } from '../../../lib/time.ts';
import { isMap, listAt, textAt, type ValueMap, valueAt } from '../../../lib/yaml/value.ts';

const FIRST_ANSWER_SECONDS = 15;
const TOTAL_SECONDS = 900;
/** A page of the largest Secrets must stay below the limit on an answer's size. */
const PAGE_SIZE = 80;
const REVIEWS = '/apis/authorization.k8s.io/v1/subjectaccessreviews';

const API_VERSIONS = {
  Namespace: 'v1',
  ConfigMap: 'v1',
  Secret: 'v1',
  Service: 'v1',
  ServiceAccount: 'v1',
  Deployment: 'apps/v1',
  StatefulSet: 'apps/v1',
  Application: 'argoproj.io/v1alpha1',
  ApplicationSet: 'argoproj.io/v1alpha1',
  AppProject: 'argoproj.io/v1alpha1',
};
export type Kind = keyof typeof API_VERSIONS;

/** A request, as RBAC sees it. */
export type Access = {
  verb: string;
  group?: string;
  resource: string;
  subresource?: string;
  namespace: string;
  name?: string;
};

export class Cluster {
  readonly #objects = new Map<string, Promise<ValueMap | undefined>>();
  readonly #reviews = new Map<string, Promise<boolean>>();

  private constructor(private readonly client: KubernetesClient) {}

  /** Fails unless the server answers, and accepts the caller. */
  static async connect(given: Connection): Promise<Cluster> {
    const signal = deadline(TOTAL_SECONDS);
    const connection = { ...given, credentials: once(() => given.credentials(signal)) };
    await connection.credentials();
    try {
      await new KubernetesClient(connection, deadline(FIRST_ANSWER_SECONDS)).send('GET', '/api');
    } catch (error) {
      if (!(error instanceof PurserError)) throw error;
      const next = 'Check KUBECONFIG and its current context: `kubectl get --raw /api` must work.';
      throw new PurserError(error.code, `cannot look at the cluster: ${error.message}`, next);
    }
    return new Cluster(new KubernetesClient(connection, signal));
  }

  get address(): string {
    return new URL(this.client.connection.server).origin;
  }

  get(kind: Kind, namespace: string | undefined, name: string): Promise<ValueMap | undefined> {
    const path = pathOf(resourceOf(kind), namespace, name);
    return memo(this.#objects, path, () => this.client.get(path));
  }

  /** Page by page; without `namespace`, in all. A kind that the server does not serve is an `absent` error. */
  async *each(kind: Kind, namespace?: string, query: Record<string, string> = {}): AsyncGenerator<ValueMap> {
    let next = '';
    do {
      const parameters = new URLSearchParams({ ...query, limit: String(PAGE_SIZE), continue: next });
      const page = await this.client.get(`${pathOf(resourceOf(kind), namespace)}?${parameters}`);
      if (!page) throw new PurserError('absent', `the cluster does not know the kind ${kind}`, WRONG_CLUSTER);
      for (const item of listAt(page, 'items').filter(isMap)) yield { apiVersion: API_VERSIONS[kind], kind, ...item };
      next = textAt(page, 'metadata', 'continue') ?? '';
    } while (next !== '');
  }

  async list(kind: Kind, namespace?: string, query?: Record<string, string>): Promise<ValueMap[]> {
    const objects: ValueMap[] = [];
    for await (const object of this.each(kind, namespace, query)) objects.push(object);
    return objects;
  }

  /** Whether the server would let `account` do this. The account need not exist. */
  allows(account: ServiceAccount, access: Access): Promise<boolean> {
    const spec = {
      user: userNameOf(account),
      groups: ['system:serviceaccounts', `system:serviceaccounts:${account.namespace}`, 'system:authenticated'],
      resourceAttributes: access,
    };
    return memo(this.#reviews, JSON.stringify(spec), async () => {
      const { json } = await this.client.send('POST', REVIEWS, { spec });
      return valueAt(json, 'status', 'allowed') === true;
    });
  }
}

export const WRONG_CLUSTER = "Check that the kubeconfig's current context is the cluster in which Argo CD runs.";

function resourceOf(kind: Kind): Resource {
  return { apiVersion: API_VERSIONS[kind], plural: `${kind.toLowerCase()}s`, namespaced: kind !== 'Namespace' };
}

export function nameOf(object: ValueMap): string {
  return textAt(object, 'metadata', 'name') ?? '';
}

export function namespaceOf(object: ValueMap): string {
  return textAt(object, 'metadata', 'namespace') ?? '';
}
