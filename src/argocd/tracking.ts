// How Argo CD marks an object as an application's. Without the mark it would never be pruned.

import { PurserError } from '../lib/errors/error.ts';
import type { Value, ValueMap } from '../lib/yaml/value.ts';
import { isMap, mapAt, mapValues, mergeMaps, textAt, valueAt } from '../lib/yaml/value.ts';
import { describeObject } from '../syntax/manifests/manifest.ts';

export const TRACKING_ID = 'argocd.argoproj.io/tracking-id';
const INSTALLATION_ID = 'argocd.argoproj.io/installation-id';
const LONGEST_LABEL = 63;
/** With this key, which early releases of Argo CD used, the label also goes on the pods of these kinds. */
const LEGACY_LABEL = 'applications.argoproj.io/app-name';
const WITH_LABELLED_PODS = /^(apps\/(Deployment|ReplicaSet|StatefulSet|DaemonSet)|batch\/Job)$/;

/** The fields of a request to the repo-server that decide the mark. */
export interface Tracking {
  application: string;
  /** The destination namespace. */
  namespace: string;
  /** `label`, `annotation+label`, or by default `annotation`. */
  method: string;
  labelKey: string;
  installationId: string;
}

/** Marks `object` in place, as the repo-server does with all that it renders but CRDs. */
export function stamp(object: ValueMap, { application, namespace, method, labelKey, installationId }: Tracking): void {
  const group = textAt(object, 'apiVersion')?.match(/^(.*)\//)?.[1] ?? '';
  if (!labelKey || !application || (object.kind === 'CustomResourceDefinition' && group === 'apiextensions.k8s.io'))
    return;
  const metadata = mapAt(object, 'metadata');
  object.metadata = metadata;

  if (method !== 'label') {
    const { [INSTALLATION_ID]: _other, ...annotations } = textsOf(object, 'annotations');
    const place = `${textAt(metadata, 'namespace') || namespace}/${textAt(metadata, 'name') ?? ''}`;
    metadata.annotations = {
      ...annotations,
      ...(installationId && { [INSTALLATION_ID]: installationId }),
      [TRACKING_ID]: `${application}:${group}/${object.kind}:${place}`,
    };
  }
  if (method === 'label' || method === 'annotation+label') {
    const isCut = method !== 'label' && application.length > LONGEST_LABEL;
    const label = isCut ? application.slice(0, LONGEST_LABEL).replace(/[^a-z\d]+$/i, '') : application;
    metadata.labels = { ...textsOf(object, 'labels'), [labelKey]: label };
    if (labelKey === LEGACY_LABEL && WITH_LABELLED_PODS.test(`${group}/${object.kind}`))
      Object.assign(object, mergeMaps(object, { spec: { template: { metadata: { labels: { [labelKey]: label } } } } }));
  }
}

function textsOf(object: ValueMap, section: 'labels' | 'annotations'): ValueMap {
  const entries = valueAt(object, 'metadata', section) ?? {};
  const isText = (value: Value): boolean => typeof value === 'string' || value === null;
  if (isMap(entries) && Object.values(entries).every(isText)) return mapValues(entries, (value) => value ?? '');
  throw new PurserError('value', `these ${section} are not all text`, 'Quote the values.', [describeObject(object)]);
}
