// All that `watch` does to an Application.

import { randomBytes } from 'node:crypto';
import type { KubernetesClient } from '../../access/kubernetes/client.ts';
import { EVENTS, pathOf } from '../../access/kubernetes/resources.ts';
import { APPLICATIONS } from '../../argocd/application.ts';
import type { ValueMap } from '../../lib/yaml/value.ts';
import { type ApplicationView, REFRESH } from '../../render/reads/application.ts';

const LONGEST_MESSAGE = 1000;

/** False if the Application has changed since it was read. A normal refresh could otherwise replace a hard one. */
export function requestRefresh(
  client: KubernetesClient,
  application: ApplicationView,
  type: 'hard' | 'normal',
): Promise<boolean> {
  const precondition: ValueMap = type === 'normal' ? { resourceVersion: application.version } : {};
  return patch(client, application, { metadata: { ...precondition, annotations: { [REFRESH]: type } } });
}

/**
 * Argo CD syncs a revision once. Without its note of the last sync it does so again, by its own rules for sync
 * windows, pruning and retries. False if the Application has changed since it was read.
 */
export function armSync(client: KubernetesClient, application: ApplicationView): Promise<boolean> {
  const metadata = { resourceVersion: application.version, annotations: { [REFRESH]: 'normal' } };
  return patch(client, application, { metadata, status: { operationState: null } });
}

export async function announceChange(
  client: KubernetesClient,
  { namespace, name, uid }: ApplicationView,
  names: readonly string[],
): Promise<void> {
  const now = new Date().toISOString().replace(/\.\d+/, '');
  await client.send('POST', pathOf(EVENTS, namespace), {
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${randomBytes(8).toString('hex')}` },
    involvedObject: { apiVersion: APPLICATIONS.apiVersion, kind: 'Application', namespace, name, uid },
    type: 'Normal',
    reason: 'ReferenceChanged',
    message: `Refreshing after a change of ${names.join(', ')}`.slice(0, LONGEST_MESSAGE).toWellFormed(),
    source: { component: 'purser-watch' },
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
  });
}

async function patch(
  client: KubernetesClient,
  { namespace, name }: ApplicationView,
  changes: ValueMap,
): Promise<boolean> {
  const headers = { 'Content-Type': 'application/merge-patch+json' };
  return (await client.send('PATCH', pathOf(APPLICATIONS, namespace, name), changes, [404, 409], headers)).status < 300;
}
