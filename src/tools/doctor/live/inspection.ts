// Sees what the cluster has, and puts its objects among the files, so that every check of a file also runs on them.

import { currentConnection } from '../../../access/kubernetes/kubeconfig.ts';
import type { ConfigMap, KubernetesObject } from '../../../access/kubernetes/objects.ts';
import { matchesPattern } from '../../../access/projects/policy.ts';
import type { Settings } from '../../../access/settings/schema.ts';
import type { Application } from '../../../argocd/application.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import type { Environment } from '../../../lib/process/run.ts';
import { formatYaml } from '../../../lib/yaml/format.ts';
import { addFile } from '../../repository/find.ts';
import type { DeclarativeSetup } from '../../repository/setup.ts';
import { ClusterReader } from './cluster.ts';
import { LiveFindings, locationOf } from './findings.ts';
import {
  type ClusterScope,
  findArgoCdNamespace,
  findInstallation,
  installedSettings,
  type LiveInstallation,
} from './installation.ts';

export interface LiveOptions {
  /** The caller's own settings file, which stands for the installed one. */
  settings: Settings | undefined;
  /** Argo CD's namespace. */
  namespace: string | undefined;
  env: Environment;
}

/** What the checks of a cluster start from. */
export interface Inspection extends ClusterScope {
  /** Undefined if it could not be seen, which has been noted. */
  installation: LiveInstallation | undefined;
  /** Undefined without Purser, or if they could not be read, which has been noted. */
  settings: Settings | undefined;
  /** Whether the settings are the caller's own file. Those from a cluster choose no file here, and get no token. */
  hasOwnSettings: boolean;
  /** The files, and the cluster's objects. */
  setup: DeclarativeSetup;
  /** By their locations, as the cluster has them. */
  objects: Map<string, KubernetesObject>;
  env: Environment;
}

/** For the checks that need Argo CD to have been found. */
export type ArgoCdInspection = Inspection & { installation: LiveInstallation };

export async function inspect(setup: DeclarativeSetup, options: LiveOptions): Promise<Inspection> {
  const { settings: own, namespace, env } = options;
  const cluster = await ClusterReader.connect(currentConnection(env));
  const findings = new LiveFindings(cluster.address);
  const argoNamespace = namespace || own?.argocd?.namespace || (await findArgoCdNamespace(cluster));
  const scope = { cluster, findings, argoNamespace };
  const what = `the gateway, the plugins and Argo CD's version${own ? '' : ', the projects and the state'}`;
  // A cluster without Argo CD still has Secrets to check. Whoever names the namespace expects Argo CD there.
  const installation = await findings.attempt(what, () => findInstallation(scope), namespace ? 'absent' : undefined);
  const settings = own ?? (installation && (await installedSettings(installation, findings)));
  const objects = await readObjects(scope, installation);
  for (const [location, object] of objects) addFile(setup, location, asManifest(object));
  return { ...scope, installation, settings, hasOwnSettings: own !== undefined, setup, objects, env };
}

async function readObjects(scope: ClusterScope, installation?: LiveInstallation): Promise<Inspection['objects']> {
  const { cluster, findings, argoNamespace } = scope;
  const config = await findings.attempt('argocd-cm', () => cluster.read('ConfigMap', argoNamespace, 'argocd-cm'));
  const found: KubernetesObject[] = installation?.repoServers.map(({ workload }) => workload) ?? [];
  if (config) found.unshift(config);
  const patterns = await findings.attempt('which namespaces hold Applications', () =>
    applicationNamespaces(scope, installation),
  );
  const isWatched = ({ metadata }: KubernetesObject) => patterns?.some((it) => admits(it, metadata?.namespace ?? ''));

  for (const kind of ['Application', 'ApplicationSet'] as const) {
    // An Argo CD can do without ApplicationSets.
    const list = (namespace?: string) =>
      cluster.list(kind, namespace).catch((error) => {
        if (kind === 'ApplicationSet' && error instanceof PurserError && error.code === 'absent') return [];
        throw error;
      });
    found.push(...((await findings.attempt(`the ${kind}s in ${argoNamespace}`, () => list(argoNamespace))) ?? []));
    if (!patterns?.length) continue;
    found.push(...((await findings.attempt(`the ${kind}s outside ${argoNamespace}`, list)) ?? []).filter(isWatched));
  }

  const objects = new Map<string, ConfigMap>(found.map((object) => [locationOf(object), object]));
  // Of the plugins' definitions, only those that a sidecar mounts count.
  for (const { kind, name, key, content } of installation?.sidecars.flatMap(({ file }) => file ?? []) ?? []) {
    const location = `${kind}/${argoNamespace}/${name}`;
    const data = { ...objects.get(location)?.data, [key]: content.toString() };
    objects.set(location, { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace: argoNamespace }, data });
  }
  return objects;
}

/** Leaves out the copies of a spec that the status and kubectl keep, in which each fault would be found again. */
function asManifest({ status: _status, operation: _operation, ...object }: Application): string {
  const { managedFields: _fields, annotations: all = {}, ...metadata } = object.metadata ?? {};
  const { 'kubectl.kubernetes.io/last-applied-configuration': _copy, ...annotations } = all;
  return formatYaml({ ...object, metadata: { ...metadata, annotations } });
}

/** The patterns of `application.namespaces`. Applications elsewhere are another Argo CD's, or nobody's. */
async function applicationNamespaces(scope: ClusterScope, installation?: LiveInstallation): Promise<string[]> {
  const controller = installation?.containers.find((container) => container.runs('argocd-application-controller'));
  const parameters = () => scope.cluster.read('ConfigMap', scope.argoNamespace, 'argocd-cmd-params-cm');
  const list = controller
    ? (await controller.setting('--application-namespaces', 'ARGOCD_APPLICATION_NAMESPACES'))?.value
    : (await parameters())?.data?.['application.namespaces'];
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
