// What a reference is called in External Secrets Operator's providers.

import type { Settings, StoreSettings } from '../../access/settings/schema.ts';
import { parameterNameOf, secretVersionOf } from '../../stores/aws/names.ts';
import { invalidReference, type Reference } from '../../syntax/references/reference.ts';
import { inexpressible } from './template.ts';

export type RemoteRef = { key: string; property?: string; version?: string };

interface Provider {
  parameters: readonly string[];
  /** Whether a secret is one text, and so has a value without a key. */
  holdsText: boolean;
  locate: (reference: Reference) => RemoteRef;
}

const vault: Provider = {
  parameters: [],
  holdsText: false,
  locate({ syntax, path, key, version, parameters }) {
    const steps = path.split('/').filter((step) => step !== '' && step !== '.');
    if (steps.length === 0 || steps.includes('..')) {
      throw invalidReference('the Vault path is empty or holds ".."', 'Write the full path, from the mount on.');
    }
    // Here `data` is a folder's name. The provider would drop it as part of KV 2's API, and read another secret.
    if (syntax === 'vals' && steps[1] === 'data' && steps.length > 2) {
      throw inexpressible('a folder named "data" below the mount', 'Leave out /data/, or write <path:API_PATH#KEY>.');
    }
    if (version !== undefined && !/^\d+$/.test(version)) {
      throw invalidReference('a version must be a number', 'Correct or remove the version.');
    }
    // The provider drops the SecretStore's mount from the key, and tries a property as a plain key first.
    const property = key.length === 1 ? key[0] : jsonPath(key);
    return { key: steps.join('/'), property, version: parameters.kvVersion === '1' ? undefined : version };
  },
};

const secretsManager: Provider = {
  parameters: ['version_stage', 'version_id'],
  holdsText: true,
  locate(reference) {
    const { stage, id } = secretVersionOf(reference);
    return { key: reference.path, property: propertyInText(reference), version: id ? `uuid/${id}` : stage };
  },
};

const parameterStore: Provider = {
  parameters: ['mode'],
  holdsText: true,
  locate(reference) {
    const { name, means } = parameterNameOf(reference);
    if (means !== 'folder') return { key: name, property: propertyInText(reference), version: reference.version };
    if (reference.key.length === 0) throw inexpressible('a folder of parameters', 'Refer to each parameter.');
    return { key: [name, ...reference.key].join('/') };
  },
};

/** The others have none: SOPS files are in Git, and a Kubernetes SecretStore fixes the namespace and the cluster. */
export const PROVIDERS: Partial<Record<StoreSettings['type'], Provider>> = {
  vault,
  openbao: vault,
  awssecrets: secretsManager,
  awsssm: parameterStore,
};

/** A store that the settings lack is known by its usual name, since nothing is read from it. */
export function providerOf(store: string, { stores = {} }: Settings): Provider {
  const type = Object.hasOwn(stores, store) ? stores[store]?.type : (store as StoreSettings['type']);
  const provider = type && Object.hasOwn(PROVIDERS, type) && PROVIDERS[type];
  if (provider) return provider;
  const next = `Keep the value in a store of one of these types: ${Object.keys(PROVIDERS).join(', ')}.`;
  throw inexpressible(`a reference to the store "${store}"`, next);
}

export function remoteRefOf(reference: Reference, provider: Provider): RemoteRef {
  if (reference.path === '') {
    throw invalidReference(
      'the annotation avp.kubernetes.io/path is empty',
      'Give it a path, or write <path:PATH#KEY>.',
    );
  }
  // To the operator, an empty property means the whole secret.
  if (reference.key.includes('')) {
    throw inexpressible('an empty key', 'Name the key. For ordinary text, use the annotation purser/ignore-keys.');
  }
  if (reference.fallback !== undefined || reference.isOptional) {
    throw inexpressible(reference.isOptional ? 'optional=true' : 'a default', 'Remove it, and store the value.');
  }
  const given = reference.syntax === 'vals' ? Object.keys(reference.parameters) : [];
  const refused = given.find((name) => !provider.parameters.includes(name));
  if (refused) throw inexpressible(`the parameter "${refused}"`, 'Remove it: the SecretStore says where to read.');
  return provider.locate(reference);
}

function propertyInText({ key }: Reference): string | undefined {
  if (/^Secret(String|Binary)$/.test(key.join('/'))) return undefined;
  // The provider escapes the dots of a plain key by itself.
  return key.length === 1 && /^[\w.-]+$/.test(key[0] ?? '') ? key[0] : jsonPath(key);
}

/** In the syntax of gjson, which the providers use. */
function jsonPath(key: readonly string[]): string | undefined {
  return key.map((step) => step.replace(/[^\w\u0080-\uffff-]/g, '\\$&')).join('.') || undefined;
}
