// Finds Argo CD and Purser among the workloads of Argo CD's namespace, by what their containers run.
import { posix } from 'node:path';
import { PurserError } from '../../../lib/errors/error.ts';
import { type ValueMap, valueAt } from '../../../lib/yaml/value.ts';
import { addFile } from '../../repository/find.ts';
import { emptySetup, type Plugin } from '../../repository/setup.ts';
import { type Cluster, namespaceOf, WRONG_CLUSTER } from './cluster.ts';
import { type Container, containersOf, type MountedFile } from './container.ts';
import type { Notebook } from './notebook.ts';

const PLUGIN_CONFIG = '/home/argocd/cmp-server/config';
const PLUGIN_SOCKETS = '/home/argocd/cmp-server/plugins';

export interface Sidecar {
  container: Container;
  /** Undefined where the definition cannot be seen, as when it is in the image. */
  plugin?: Plugin;
  file?: MountedFile & { content: Buffer };
  /** Why the repo-server cannot use it. */
  fault?: string;
  /** `plugin` is Purser's own. `helper` is another that runs `purser exec` or `purser generate`. */
  purser?: 'plugin' | 'helper';
}

export interface Installation {
  containers: Container[];
  repoServers: Container[];
  sidecars: Sidecar[];
  gateways: Container[];
  /** The containers in which Purser renders: its plugin, and the gateway. */
  renderers: Container[];
  watchers: Container[];
}

/** Argo CD is where its ConfigMap is. Someone who may not search for it gets the usual name. */
export async function findArgoCdNamespace(cluster: Cluster): Promise<string> {
  const found = await cluster
    .list('ConfigMap', undefined, { fieldSelector: 'metadata.name=argocd-cm' })
    .catch((error) => {
      if (error instanceof PurserError && error.code === 'denied') return [];
      throw error;
    });
  const namespaces = found.map(namespaceOf);
  if (namespaces.length < 2) return namespaces[0] ?? 'argocd';
  const message = `the cluster has an Argo CD in each of the namespaces ${namespaces.join(', ')}`;
  throw new PurserError('usage', message, 'Choose one with --namespace.');
}

export async function findInstallation(cluster: Cluster, namespace: string, notebook: Notebook): Promise<Installation> {
  const workloads = [
    ...(await cluster.list('Deployment', namespace)),
    ...(await cluster.list('StatefulSet', namespace)),
  ];
  const containers = workloads.filter(isScaledUp).flatMap((workload) => containersOf(workload, cluster));
  const repoServers = containers.filter((container) => container.runs('argocd-repo-server'));
  if (repoServers.length === 0) {
    const next = `${WRONG_CLUSTER} Name its namespace with --namespace.`;
    throw new PurserError('absent', `no repo-server runs in the namespace ${namespace}`, next);
  }

  const sidecars: Sidecar[] = [];
  for (const main of repoServers) {
    for (const container of containers.filter((each) => each.workload === main.workload && isSidecar(each, main))) {
      const what = `the plugin in the container ${container.name}`;
      sidecars.push((await notebook.attempt(what, () => describeSidecar(container, main))) ?? { container });
    }
  }
  const gateways = containers.filter((container) => container.runsPurser('gateway'));
  const plugins = sidecars.filter(({ purser }) => purser === 'plugin').map(({ container }) => container);
  const watchers = containers.filter((container) => container.runsPurser('watch'));
  return { containers, repoServers, sidecars, gateways, renderers: [...plugins, ...gateways], watchers };
}

function isScaledUp(workload: ValueMap): boolean {
  return valueAt(workload, 'spec', 'replicas') !== 0;
}

/** The plugin server may be the image's entry point, and then only its mounts show it. */
function isSidecar(container: Container, main: Container): boolean {
  if (container === main) return false;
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
  const command = JSON.stringify(plugin.spec.at('generate').value ?? '');
  const isHelper = hasSettings && /\b(purser|argocd-vault-plugin)\b/.test(command);
  const purser = /purser(\.cjs)?\W+plugin\W+generate\b/.test(command) ? 'plugin' : isHelper ? 'helper' : undefined;
  return { container, plugin, file, fault, purser };
}

async function sharesSockets(sidecar: Container, main: Container): Promise<boolean> {
  const volumeOf = async (container: Container) =>
    container.mountAt((await container.variable('ARGOCD_PLUGINSOCKFILEPATH'))?.value ?? PLUGIN_SOCKETS)?.volume;
  const volume = await volumeOf(sidecar);
  return volume !== undefined && volume === (await volumeOf(main));
}
