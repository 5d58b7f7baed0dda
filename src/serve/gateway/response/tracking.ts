// The repo-server has stamped each object with its namespace and name, as they were before references were resolved.

import { textAt } from '../../../lib/yaml/value.ts';
import type { ManifestField } from '../../../render/collect.ts';
import { setField } from '../../../syntax/references/fields.ts';

const TRACKING_ID = ['metadata', 'annotations', 'argocd.argoproj.io/tracking-id'];

export function isTrackingId({ path }: ManifestField): boolean {
  return path.length === TRACKING_ID.length && TRACKING_ID.every((step, index) => step === path[index]);
}

/** The stamp is `APP:GROUP/KIND:NAMESPACE/NAME`. With a stale one, Argo CD would never prune the object. */
export function restamp({ manifest, object, path }: ManifestField, destination: string): void {
  const [application, kind] = textAt(object, ...path)?.split(':') ?? [];
  const namespace = textAt(object, 'metadata', 'namespace') || destination;
  setField(object, path, `${application}:${kind}:${namespace}/${textAt(object, 'metadata', 'name') ?? ''}`);
  manifest.markEdited();
}
