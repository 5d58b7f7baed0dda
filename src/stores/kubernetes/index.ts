import type { KubernetesClient } from '../../access/kubernetes/client.ts';
import { CONFIG_MAPS, pathOf, SECRETS } from '../../access/kubernetes/resources.ts';
import { isProtectedSecret, mayHaveSecrets, noSecretsFor, protectedSecret } from '../../access/projects/policy.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { memo } from '../../lib/memo.ts';
import type { ValueMap } from '../../lib/yaml/value.ts';
import { configMapContent, secretContent } from '../../syntax/manifests/secret.ts';
import type { Address } from '../../syntax/references/reference.ts';
import type { Absent, Found, Store, StoreContext } from '../store.ts';
import { parseObjectPath } from './path.ts';

/** Secrets and ConfigMaps. Their values are bytes. */
export class KubernetesStore implements Store {
  readonly parameters = ['cluster'];
  readonly hasVersions = false;
  readonly #reads = new Map<KubernetesClient, Map<string, Promise<ValueMap | undefined>>>();

  constructor(private readonly context: StoreContext) {}

  async read(address: Address): Promise<Found | Absent> {
    const { context, checkPath } = this.context;
    const { kind, namespace, name, key } = parseObjectPath(address, context.application.namespace);
    const isSecret = kind === 'Secret';
    checkPath?.(address.syntax === 'avp' ? address.path : `${namespace}:${name}`);
    if (isSecret && !mayHaveSecrets(context.application)) throw noSecretsFor(context.application);
    if (isSecret && isProtectedSecret(context.settings, namespace, name)) throw protectedSecret(namespace, name);

    const client = await context.client(address.parameters.cluster);
    const path = pathOf(isSecret ? SECRETS : CONFIG_MAPS, namespace, name);
    const object = await memo(
      memo(this.#reads, client, () => new Map()),
      path,
      () => client.get(path),
    );
    if (!object) {
      return {
        absent: new PurserError(
          'absent',
          `the ${kind} ${namespace}/${name} does not exist`,
          'Create it, or correct the reference.',
        ),
      };
    }
    const content = isSecret ? secretContent(object) : configMapContent(object);
    return { content, isSecret, key: key ? [key] : [] };
  }

  forget(): void {
    this.#reads.clear();
  }
}
