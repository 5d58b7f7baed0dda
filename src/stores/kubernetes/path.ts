import { type Address, invalidReference } from '../../syntax/references/reference.ts';

const VALS_PATH = /^v1\/(Secret|ConfigMap)\/([^/]+)\/([^/]+)(?:\/([^/]*))?$/;
const AVP_PATH = /^(?:([^:]+):)?([^:]+)$/;

/** The object and the key that an address names. `destination` is the namespace that "." stands for. */
export function parseObjectPath(
  { syntax, path }: Address,
  destination?: string,
): { kind: string; namespace: string; name: string; key?: string } {
  const [kind, written = 'argocd', name, key] =
    syntax === 'avp' ? ['Secret', ...(AVP_PATH.exec(path)?.slice(1) ?? [])] : (VALS_PATH.exec(path)?.slice(1) ?? []);
  if (!kind || !name) {
    const form =
      syntax === 'avp' ? 'NAMESPACE:NAME' : 'v1/Secret/NAMESPACE/NAME/KEY or v1/ConfigMap/NAMESPACE/NAME/KEY';
    throw invalidReference('this is not the path of a Secret or a ConfigMap', `Write ${form}.`);
  }
  const namespace = written === '.' ? destination : written;
  if (!namespace) {
    throw invalidReference(
      '"." is the destination namespace, and there is none',
      'Pass --namespace, or set spec.destination.namespace.',
    );
  }
  if (!/^[a-z0-9][a-z0-9-]*$/.test(namespace) || !/^[a-z0-9][a-z0-9.-]*$/.test(name)) {
    throw invalidReference(
      'the namespace or the name is not a valid Kubernetes name',
      'Use lower-case letters, digits and "-".',
    );
  }
  return { kind, namespace, name, key };
}
