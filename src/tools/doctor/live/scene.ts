import type { ServiceAccount } from '../../../access/projects/project.ts';
import type { Settings } from '../../../access/settings/schema.ts';
import type { Environment } from '../../../lib/process/run.ts';
import type { DeclarativeSetup } from '../../repository/setup.ts';
import type { Cluster } from './cluster.ts';
import type { Installation } from './installation.ts';
import type { Notebook } from './notebook.ts';
import type { Objects } from './objects.ts';

/** What the checks of a cluster start from. */
export interface Scene {
  cluster: Cluster;
  notebook: Notebook;
  /** Argo CD's namespace. */
  home: string;
  /** Undefined if it could not be seen, which has been noted. */
  installation: Installation | undefined;
  /** Undefined without Purser, or if they could not be read, which has been noted. */
  settings: Settings | undefined;
  /** Whether the settings are the caller's own file. Those from a cluster choose no file here, and get no token. */
  hasOwnSettings: boolean;
  /** The files, and the cluster's objects. */
  setup: DeclarativeSetup;
  objects: Objects;
  env: Environment;
}

/** The accounts under which Purser renders, or would once it is installed as a sidecar. */
export function rendererAccounts({ installation, home }: Scene): ServiceAccount[] {
  if (!installation) return [{ namespace: home, name: 'argocd-repo-server' }];
  const { renderers, repoServers } = installation;
  return distinctAccounts((renderers.length > 0 ? renderers : repoServers).map(({ account }) => account));
}

/** Those, and the account of `purser watch`. */
export function ownAccounts(scene: Scene): ServiceAccount[] {
  const watchers = scene.installation?.watchers.map(({ account }) => account) ?? [];
  return distinctAccounts([...rendererAccounts(scene), ...watchers]);
}

/** The value of Purser's chart that gives the renderers their rights. */
export function accountValue(scene: Scene): string {
  return `repoServerAccount: ${rendererAccounts(scene)[0]?.name}`;
}

export function accountName({ namespace, name }: ServiceAccount): string {
  return `${namespace}/${name}`;
}

function distinctAccounts(accounts: ServiceAccount[]): ServiceAccount[] {
  return [...new Map(accounts.map((account) => [accountName(account), account])).values()];
}
