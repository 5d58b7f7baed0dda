// The Secrets and ConfigMaps that a render of a source will read.

import type { Settings } from '../../../access/settings/schema.ts';
import { expandBuildVariables } from '../../../argocd/build-variables.ts';
import { Failures } from '../../../lib/errors/error.ts';
import { listAt, textAt, valueAt } from '../../../lib/yaml/value.ts';
import { storeNameOf, typeOfStore } from '../../../stores/registry.ts';
import { isTemplated } from '../../repository/setup.ts';
import { generates, type Use } from './uses.ts';

export interface Need {
  use: Use;
  /** `possible adoption` is for a source that may turn out to generate nothing. */
  purpose: 'reference' | 'adoption' | 'possible adoption';
  kind: string;
  namespace: string;
  /** Undefined for Secrets whose names only a render would show. */
  name?: string;
  /** As the reference or the Application names it; undefined for the management cluster. */
  cluster?: string;
  /** Purser must first find the destination, from the Application. */
  isAtDestination: boolean;
}

/** What an ApplicationSet has yet to fill in is left to the Applications that it makes. */
export function needsOf(use: Use, settings: Settings, home: string): Need[] {
  return [...referenced(use, settings, home), ...adopted(use)].filter(({ cluster }) => !isTemplated(cluster));
}

function* referenced(use: Use, settings: Settings, home: string): Generator<Need> {
  const { name, namespace = home, spec } = use.application;
  const destination = spec.text('destination', 'namespace');
  const variables = {
    // The name of what an ApplicationSet makes is not known, so a path that holds it must come out invalid.
    ARGOCD_APP_NAME:
      use.application.kind === 'Application' ? (namespace === home ? name : `${namespace}_${name}`) : '{{',
    ARGOCD_APP_NAMESPACE: destination,
    ARGOCD_APP_PROJECT_NAME: use.project,
    ARGOCD_APP_SOURCE_PATH: use.source.text('path'),
    ARGOCD_APP_SOURCE_TARGET_REVISION: use.source.text('targetRevision'),
  };
  for (const reference of use.references) {
    const objects = typeOfStore(settings, storeNameOf(reference, settings))?.objects;
    if (!objects) continue;
    const path = expandBuildVariables(reference.path, variables);
    // A path that is not valid fails the render with its own message.
    const target = new Failures().attempt(() => objects.parse({ ...reference, path }, destination));
    if (!target) continue;
    const isAtDestination = target.cluster === 'destination';
    const cluster = isAtDestination ? destinationOf(use) : target.cluster;
    yield { use, purpose: 'reference', ...target, cluster, isAtDestination };
  }
}

function* adopted(use: Use): Generator<Need> {
  if (use.isNewInstall || !(generates(use) || use.stable)) return;
  const purpose = generates(use) ? 'adoption' : 'possible adoption';
  const common = { use, purpose, kind: 'Secret', cluster: destinationOf(use), isAtDestination: true } as const;
  const namespace = use.application.spec.text('destination', 'namespace');

  // Once Argo CD has compared the application, its status lists what it deploys.
  const resources = listAt(use.object, 'status', 'resources');
  if (resources.length === 0 && namespace && !isTemplated(namespace)) yield { ...common, namespace };
  for (const resource of resources) {
    if (textAt(resource, 'kind') !== 'Secret' || valueAt(resource, 'group')) continue;
    yield { ...common, namespace: textAt(resource, 'namespace') ?? namespace ?? '', name: textAt(resource, 'name') };
  }
}

function destinationOf({ application: { spec } }: Use): string | undefined {
  return spec.text('destination', 'server') || spec.text('destination', 'name');
}
