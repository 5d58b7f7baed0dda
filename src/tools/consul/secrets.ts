import type { KubernetesClient } from '../../access/kubernetes/client.ts';
import { NAMESPACES, pathOf, SECRETS, SERVICE_ACCOUNTS } from '../../access/kubernetes/resources.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { encodeBase64 } from '../../lib/yaml/text.ts';
import { mapAt, mapValues, textAt, type ValueMap } from '../../lib/yaml/value.ts';
import { MANAGED_BY, secretTitle } from './names.ts';
import { pointAtExampleRbac, unlessDenied } from './rbac.ts';

export interface Secret {
  name: string;
  /** For messages. */
  title: string;
  isOurs: boolean;
  /** Decoded and trimmed. */
  values: Record<string, string>;
  object: ValueMap;
}

export interface NewSecret {
  name: string;
  values: Record<string, string>;
  /** Makes it the Secret into which Kubernetes puts a lasting token of this account. */
  serviceAccount?: string;
}

/** The job's side of Kubernetes. A write that another job has overtaken fails as `unavailable`. */
export class Secrets {
  constructor(
    private readonly connect: (signal: AbortSignal) => KubernetesClient,
    readonly namespace: string,
    signal: AbortSignal,
    private readonly client = connect(signal),
  ) {}

  until(signal: AbortSignal): Secrets {
    return new Secrets(this.connect, this.namespace, signal);
  }

  /** Fails if the namespace does not exist. False if this account may not look. */
  async confirmNamespace(): Promise<boolean> {
    const answer = await this.client
      .send('GET', pathOf(NAMESPACES, undefined, this.namespace), undefined, [404])
      .catch(unlessDenied);
    if (answer?.status === 404) throw this.#noNamespace();
    return answer !== undefined;
  }

  serviceAccount(name: string): Promise<ValueMap | undefined> {
    return this.client.get(pathOf(SERVICE_ACCOUNTS, this.namespace, name)).catch(pointAtExampleRbac);
  }

  async get(name: string): Promise<Secret | undefined> {
    const object = await this.client.get(pathOf(SECRETS, this.namespace, name)).catch(pointAtExampleRbac);
    return object && asSecret(name, secretTitle(this, name), object);
  }

  async create({ name, values, serviceAccount }: NewSecret): Promise<Secret> {
    const annotations: ValueMap = serviceAccount ? { 'kubernetes.io/service-account.name': serviceAccount } : {};
    const object = {
      metadata: { name, labels: { [MANAGED_BY]: 'purser' }, annotations },
      type: serviceAccount ? 'kubernetes.io/service-account-token' : 'Opaque',
      data: encode(values),
    };
    return this.#write('POST', name, pathOf(SECRETS, this.namespace), object);
  }

  /** Replaces the values, if the Secret is still as it was read. A rehearsal is checked in full and stores nothing. */
  update({ name, object }: Secret, values: Record<string, string>, { isRehearsal = false } = {}): Promise<Secret> {
    const path = pathOf(SECRETS, this.namespace, name) + (isRehearsal ? '?dryRun=All' : '');
    return this.#write('PUT', name, path, { ...object, data: encode(values) });
  }

  /** Deletes the Secret, if it is still as it was read. */
  async delete(secret: Secret): Promise<void> {
    const preconditions = { resourceVersion: versionOf(secret) };
    await this.#write('DELETE', secret.name, pathOf(SECRETS, this.namespace, secret.name), { preconditions });
  }

  async #write(method: 'POST' | 'PUT' | 'DELETE', name: string, path: string, body: ValueMap): Promise<Secret> {
    const { status, json } = await this.client.send(method, path, body, [400, 404, 409, 422]).catch(pointAtExampleRbac);
    const title = secretTitle(this, name);
    if (status < 300) return asSecret(name, title, mapAt(json));
    if (status === 404 && method === 'POST') throw this.#noNamespace();
    if (status === 404 || status === 409) {
      throw new PurserError('unavailable', `someone else is writing ${title}`, 'Run the job again.');
    }
    // The server's own sentence can quote the values.
    const next = 'Check that it is not immutable, and that no admission policy forbids it.';
    throw new PurserError('denied', `Kubernetes refuses to write ${title} (HTTP ${status})`, next);
  }

  #noNamespace(): PurserError {
    const next = 'Create it, or correct -k8s-namespace.';
    return new PurserError('absent', `the namespace ${this.namespace} does not exist`, next);
  }
}

export function versionOf(secret: Secret | undefined): string {
  return textAt(secret?.object, 'metadata', 'resourceVersion') ?? '';
}

function asSecret(name: string, title: string, object: ValueMap): Secret {
  const values = mapValues(mapAt(object, 'data'), (value) =>
    Buffer.from(String(value ?? ''), 'base64')
      .toString()
      .trim(),
  );
  return { name, title, isOurs: textAt(object, 'metadata', 'labels', MANAGED_BY) === 'purser', values, object };
}

function encode(values: Record<string, string>): ValueMap {
  return mapValues(values, (value) => encodeBase64(value));
}
