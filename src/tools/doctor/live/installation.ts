// Finds Argo CD and Purser among the workloads of Argo CD's namespace, by what their containers run, and reads
// the settings that Purser's containers are given.

import { posix } from 'node:path';
import type { Settings } from '../../../access/settings/schema.ts';
import { failuresOf, PurserError } from '../../../lib/errors/error.ts';
import { parseSettings } from '../../../render/settings.ts';
import { scriptOf } from '../../repository/avp-command.ts';
import { addFile } from '../../repository/find.ts';
import { emptySetup, type Plugin } from '../../repository/setup.ts';
import { type ClusterReader, WRONG_CLUSTER } from './cluster.ts';
import { type Container, containersOf, type MountedFile } from './container.ts';
import type { LiveFindings } from './findings.ts';

const PLUGIN_CONFIG = '/home/argocd/cmp-server/config';
export const PLUGIN_SOCKETS = '/home/argocd/cmp-server/plugins';
const NEEDS_SETTINGS = "the projects' accounts and the state";
const CHART_HINT = "Purser's chart writes the file from its value `settings`.";

/** Where to look, and where to put what is found. */
export interface ClusterScope {
  cluster: ClusterReader;
  findings: LiveFindings;
  argoNamespace: string;
}

/** A container beside the repo-server that runs Argo CD's plugin server. */
interface Sidecar {
  container: Container;
  /** Undefined where the definition cannot be seen, as when it is in the image. */
  plugin?: Plugin;
  file?: MountedFile;
  /** Why the repo-server cannot use it. */
  fault?: string;
  /** `plugin` is Purser's own. `helper` is another that runs `purser exec` or `purser generate`. */
  purser?: 'plugin' | 'helper';
}

export interface LiveInstallation {
  containers: Container[];
  repoServers: Container[];
  sidecars: Sidecar[];
  gateways: Container[];
  /** The containers in which Purser renders: the gateway, and a sidecar with its plugin. */
  renderers: Container[];
  watchers: Container[];
}

/** Argo CD is where its ConfigMap is. Someone who may not search for it gets the usual name. */
export async function findArgoCdNamespace(cluster: ClusterReader): Promise<string> {
  const found = await cluster
    .list('ConfigMap', undefined, { fieldSelector: 'metadata.name=argocd-cm' })
    .catch((error) => {
      if (error instanceof PurserError && error.code === 'denied') return [];
      throw error;
    });
  const namespaces = found.map(({ metadata }) => metadata?.namespace);
  if (namespaces.length < 2) return namespaces[0] ?? 'argocd';
  const message = `the cluster has an Argo CD in each of the namespaces ${namespaces.join(', ')}`;
  throw new PurserError('usage', message, 'Choose one with --namespace.');
}

export async function findInstallation({ cluster, findings, argoNamespace }: ClusterScope): Promise<LiveInstallation> {
  const deployments = await cluster.list('Deployment', argoNamespace);
  const workloads = [...deployments, ...(await cluster.list('StatefulSet', argoNamespace))];
  const containers = workloads.filter(({ spec }) => spec.replicas !== 0).flatMap((it) => containersOf(it, cluster));
  const repoServers = containers.filter((container) => container.runs('argocd-repo-server'));
  if (repoServers.length === 0) {
    const next = `${WRONG_CLUSTER} Name its namespace with --namespace.`;
    throw new PurserError('absent', `no repo-server runs in the namespace ${argoNamespace}`, next);
  }

  const sidecars: Sidecar[] = [];
  for (const main of repoServers) {
    for (const container of containers.filter((each) => each.workload === main.workload && isSidecar(each, main))) {
      const what = `the plugin in the container ${container.name}`;
      sidecars.push((await findings.attempt(what, () => describeSidecar(container, main))) ?? { container });
    }
  }
  const gateways = containers.filter((container) => container.runsPurser('gateway'));
  const plugins = sidecars.filter(({ purser }) => purser === 'plugin').map(({ container }) => container);
  const watchers = containers.filter((container) => container.runsPurser('watch'));
  return { containers, repoServers, sidecars, gateways, renderers: [...gateways, ...plugins], watchers };
}

/** The plugin server may be the image's entry point, and then only its mounts show it. */
function isSidecar(container: Container, main: Container): boolean {
  if (container === main || container.runsPurser('gateway')) return false;
  return container.runs('argocd-cmp-server') || container.mountAt(PLUGIN_SOCKETS)?.within === '.';
}

async function describeSidecar(container: Container, main: Container): Promise<Sidecar> {
  const folder = await container.setting('--config-dir-path', 'ARGOCD_PLUGINCONFIGFILEPATH');
  const path = posix.join(folder?.value ?? PLUGIN_CONFIG, 'plugin.yaml');
  const file = await container.file(path);
  const hasSettings = (await container.variable('PURSER_CONFIG')) !== undefined;
  const fault = (await sharesSockets(container, main))
    ? undefined
    : `does not share the volume at ${PLUGIN_SOCKETS} with the repo-server`;
  if (file === 'unknown') return { container, fault, purser: hasSettings ? 'plugin' : undefined };

  const [plugin] = file === 'absent' ? [] : addFile(emptySetup(), path, file.content).plugins;
  if (file === 'absent' || !plugin) return { container, fault: `finds no plugin definition at ${path}` };
  const command = scriptOf(plugin.spec.at('generate'));
  const isHelper = hasSettings && /\b(purser|argocd-vault-plugin)\b/.test(command);
  const purser = /purser(\.cjs)?\W+plugin\W+generate\b/.test(command) ? 'plugin' : isHelper ? 'helper' : undefined;
  return { container, plugin, file, fault, purser };
}

export async function sharesSockets(sidecar: Container, main: Container): Promise<boolean> {
  const volumeOf = async (container: Container) =>
    container.mountAt((await container.variable('ARGOCD_PLUGINSOCKFILEPATH'))?.value ?? PLUGIN_SOCKETS)?.volume;
  const volume = await volumeOf(sidecar);
  return volume !== undefined && volume === (await volumeOf(main));
}

/** The settings of the first container that has usable ones. Every container's are checked. */
export async function installedSettings(
  { renderers, sidecars }: LiveInstallation,
  findings: LiveFindings,
): Promise<Settings | undefined> {
  const helpers = sidecars.filter(({ purser }) => purser === 'helper').map(({ container }) => container);
  let first: Settings | undefined;
  for (const container of [...renderers, ...helpers]) {
    const settings = await findings.attempt(NEEDS_SETTINGS, () => settingsOf(container, findings));
    first ??= settings;
  }
  return first;
}

async function settingsOf(container: Container, findings: LiveFindings): Promise<Settings | undefined> {
  const unusable = (message: string, next: string): undefined =>
    void findings.report('settings-unusable', container.workload, { message, fix: { text: `${next} ${CHART_HINT}` } });

  const path = (await container.setting('--config', 'PURSER_CONFIG'))?.value;
  const file = path === undefined ? 'unknown' : await container.file(path);
  if (path === undefined || file === 'unknown') {
    const reason = `the container ${container.name} has no settings from a ConfigMap or a Secret`;
    findings.notChecked(NEEDS_SETTINGS, reason, 'Pass a copy of the file with --config.', container.workload);
    return undefined;
  }
  if (file === 'absent') {
    return unusable(`the volume at ${path} has no such file`, 'Create the ConfigMap, or correct the mount.');
  }
  try {
    const settings = parseSettings(file.content, path);
    if (settings.tenancy?.mode) return settings;
    return unusable(`${path} does not name tenancy.mode`, 'Add `tenancy: { mode: projects }`, or `single`.');
  } catch (error) {
    for (const { location, message, next } of failuresOf(error)) unusable([...location, message].join(': '), next);
    return undefined;
  }
}
