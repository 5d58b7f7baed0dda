// Puts the cluster's objects among the files, so that every check of a file also runs on them.

import { matchesPattern } from '../../../access/projects/policy.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import { formatYaml } from '../../../lib/yaml/format.ts';
import { mapAt, textAt, type ValueMap } from '../../../lib/yaml/value.ts';
import { addFile } from '../../repository/find.ts';
import type { DeclarativeSetup } from '../../repository/setup.ts';
import { type Cluster, type Kind, namespaceOf } from './cluster.ts';
import type { Installation } from './installation.ts';
import { locationOf, type Notebook } from './notebook.ts';

/** By location, as the cluster has them. */
export type Objects = Map<string, ValueMap>;

export async function readObjects(
  cluster: Cluster,
  home: string,
  installation: Installation | undefined,
  notebook: Notebook,
): Promise<Objects> {
  const config = await notebook.attempt('argocd-cm', () => cluster.get('ConfigMap', home, 'argocd-cm'));
  const found = [...(config ? [config] : []), ...(installation?.repoServers.map(({ workload }) => workload) ?? [])];
  const others = await notebook.attempt('which namespaces hold Applications', () =>
    otherNamespaces(cluster, home, installation),
  );

  for (const kind of ['Application', 'ApplicationSet'] as const) {
    found.push(...((await notebook.attempt(`the ${kind}s in ${home}`, () => listOptional(cluster, kind, home))) ?? []));
    if (!others?.length) continue;
    const all = await notebook.attempt(`the ${kind}s outside ${home}`, () => listOptional(cluster, kind));
    found.push(...(all ?? []).filter((object) => others.some((pattern) => admits(pattern, namespaceOf(object)))));
  }

  const objects: Objects = new Map(found.map((object) => [locationOf(object), object]));
  // Only the definitions that a sidecar mounts count.
  for (const { file } of installation?.sidecars ?? []) {
    if (!file) continue;
    const location = `${file.kind}/${home}/${file.name}`;
    const data = { ...mapAt(objects.get(location), 'data'), [file.key]: file.content.toString() };
    objects.set(location, {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: file.name, namespace: home },
      data,
    });
  }
  return objects;
}

/** Without the copies of a spec that the status and kubectl keep, which would be found again. */
export function addObjects(setup: DeclarativeSetup, objects: Objects): void {
  for (const [location, { status: _status, operation: _operation, ...object }] of objects) {
    const { managedFields: _fields, annotations: all, ...metadata } = mapAt(object, 'metadata');
    const { 'kubectl.kubernetes.io/last-applied-configuration': _copy, ...annotations } = mapAt(all);
    addFile(setup, location, formatYaml({ ...object, metadata: { ...metadata, annotations } }));
  }
}

/** An Argo CD can do without ApplicationSets. */
async function listOptional(cluster: Cluster, kind: Kind, namespace?: string): Promise<ValueMap[]> {
  try {
    return await cluster.list(kind, namespace);
  } catch (error) {
    if (kind === 'ApplicationSet' && error instanceof PurserError && error.code === 'absent') return [];
    throw error;
  }
}

/** The patterns of `application.namespaces`. Applications elsewhere are another Argo CD's, or nobody's. */
async function otherNamespaces(cluster: Cluster, home: string, installation?: Installation): Promise<string[]> {
  const controller = installation?.containers.find((container) => container.runs('argocd-application-controller'));
  const list = controller
    ? (await controller.setting('--application-namespaces', 'ARGOCD_APPLICATION_NAMESPACES'))?.value
    : textAt(await cluster.get('ConfigMap', home, 'argocd-cmd-params-cm'), 'data', 'application.namespaces');
  return list?.split(/\s*,\s*/).filter(Boolean) ?? [];
}

/** A glob, or a regular expression between slashes. One that JavaScript cannot read admits all, to miss none. */
function admits(pattern: string, namespace: string): boolean {
  if (!/^\/.*\/$/.test(pattern)) return matchesPattern(pattern.replace(/\?|\[.*?\]|\{.*?\}/g, '*'), namespace);
  try {
    return new RegExp(pattern.slice(1, -1)).test(namespace);
  } catch {
    return true;
  }
}
