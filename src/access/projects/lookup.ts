import type { ValueMap } from '../../lib/yaml/value.ts';
import type { KubernetesClient } from '../kubernetes/client.ts';
import type { KubernetesObject, List } from '../kubernetes/objects.ts';
import { pathOf } from '../kubernetes/resources.ts';
import type { Settings } from '../settings/schema.ts';
import { isProtectedSecret, protectedSecret } from './policy.ts';

/** What Helm's `lookup` asks for. An empty name asks for a list, and an empty namespace for all namespaces. */
export interface Lookup {
  apiVersion: string;
  kind: string;
  namespace: string;
  name: string;
}

/** Undefined if the object, or its kind, does not exist. Protected Secrets are refused, and left out of lists. */
export async function lookUp(
  client: KubernetesClient,
  settings: Settings,
  { apiVersion, kind, namespace, name }: Lookup,
): Promise<ValueMap | undefined> {
  const resource = await client.resourceOf(apiVersion, kind);
  if (!resource) return undefined;
  const isSecret = resource.apiVersion === 'v1' && resource.plural === 'secrets';
  if (isSecret && isProtectedSecret(settings, namespace, name)) throw protectedSecret(namespace, name || '*');

  const object = await client.get(pathOf(resource, namespace, name));
  if (!object || !isSecret || name !== '') return object;
  const items = ((object as List<KubernetesObject>).items ?? []).filter(
    ({ metadata }) => !isProtectedSecret(settings, metadata?.namespace ?? '', metadata?.name ?? ''),
  );
  return { ...object, items };
}
