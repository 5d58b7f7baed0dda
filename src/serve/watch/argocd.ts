// All that `watch` does to an Application.

import { randomBytes } from 'node:crypto';
import type { KubernetesClient } from '../../access/kubernetes/client.ts';
import type { KubernetesObject, ObjectMeta } from '../../access/kubernetes/objects.ts';
import { EVENTS, pathOf } from '../../access/kubernetes/resources.ts';
import { APPLICATIONS } from '../../argocd/application.ts';
import type { ValueMap } from '../../lib/yaml/value.ts';
import { type ApplicationSummary, REFRESH_ANNOTATION } from '../../render/reads/application.ts';

const LONGEST_EVENT_MESSAGE = 1000;

/** False if the Application has changed since it was read. A normal refresh could otherwise replace a hard one. */
export function requestRefresh(
  client: KubernetesClient,
  application: ApplicationSummary,
  type: 'hard' | 'normal',
): Promise<boolean> {
  const precondition: ObjectMeta = type === 'normal' ? { resourceVersion: application.metadata.resourceVersion } : {};
  return patch(client, application, { metadata: { ...precondition, annotations: { [REFRESH_ANNOTATION]: type } } });
}

/**
 * Argo CD syncs a revision once. Without its note of the last sync it does so again, by its own rules for sync
 * windows, pruning and retries. False if the Application has changed since it was read.
 */
export function requestSync(client: KubernetesClient, application: ApplicationSummary): Promise<boolean> {
  const metadata: ObjectMeta = {
    resourceVersion: application.metadata.resourceVersion,
    annotations: { [REFRESH_ANNOTATION]: 'normal' },
  };
  return patch(client, application, { metadata, status: { operationState: null } });
}

/** Creates an Event on the Application that names the reads that have changed. */
export async function announceChange(
  client: KubernetesClient,
  { metadata: { namespace, name = '', uid } }: ApplicationSummary,
  names: readonly string[],
): Promise<void> {
  const now = new Date().toISOString().replace(/\.\d+/, '');
  const involved: ObjectMeta = { namespace, name, uid };
  const event: KubernetesObject & ValueMap = {
    apiVersion: EVENTS.apiVersion,
    kind: 'Event',
    metadata: { name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${randomBytes(8).toString('hex')}` },
    involvedObject: { apiVersion: APPLICATIONS.apiVersion, kind: 'Application', ...involved },
    type: 'Normal',
    reason: 'ReferenceChanged',
    message: `Refreshing after a change of ${names.join(', ')}`.slice(0, LONGEST_EVENT_MESSAGE).toWellFormed(),
    source: { component: 'purser-watch' },
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
  };
  await client.send('POST', pathOf(EVENTS, namespace), event);
}

async function patch(client: KubernetesClient, { metadata }: ApplicationSummary, changes: ValueMap): Promise<boolean> {
  const path = pathOf(APPLICATIONS, metadata.namespace, metadata.name);
  const headers = { 'Content-Type': 'application/merge-patch+json' };
  return (await client.send('PATCH', path, changes, [404, 409], headers)).status < 300;
}
