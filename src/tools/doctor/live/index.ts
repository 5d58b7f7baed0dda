// `doctor --live`: first sees what the cluster has, then runs each check on that.

import { currentConnection } from '../../../access/kubernetes/kubeconfig.ts';
import { argoCdNamespace } from '../../../access/projects/project.ts';
import type { Settings } from '../../../access/settings/schema.ts';
import type { Environment } from '../../../lib/process/run.ts';
import { formatYaml } from '../../../lib/yaml/format.ts';
import type { DeclarativeSetup } from '../../repository/setup.ts';
import type { Diagnosis } from '../diagnose.ts';
import type { Finding } from '../finding.ts';
import { checkBypass } from './bypass.ts';
import { Cluster } from './cluster.ts';
import { findArgoCdNamespace, findInstallation } from './installation.ts';
import { Notebook } from './notebook.ts';
import { addObjects, readObjects } from './objects.ts';
import { checkProjects } from './projects.ts';
import { checkPluginsServed, reportUnread } from './renderers.ts';
import type { Scene } from './scene.ts';
import { checkSecrets } from './secrets.ts';
import { installedSettings } from './settings.ts';
import { checkState, checkTokenMounted } from './state.ts';
import { findUses, involvesPurser } from './uses.ts';
import { checkVersion } from './version.ts';

export interface LiveOptions {
  /** The caller's own settings file, which stands for the installed one. */
  settings: Settings | undefined;
  /** Argo CD's namespace. */
  namespace: string | undefined;
  env: Environment;
}

export interface Visit {
  findings: Finding[];
  /** Whether what Argo CD deploys goes through a gateway; undefined if that could not be seen. */
  hasGateway: boolean | undefined;
  /** Takes the cluster's objects out of the files again, and their lines out of the findings. */
  locate(diagnosis: Diagnosis): Diagnosis;
}

/** Adds the cluster's Applications, plugins and repo-server to `setup`, and finds what only a cluster shows. */
export async function visitCluster(setup: DeclarativeSetup, options: LiveOptions): Promise<Visit> {
  const scene = await observe(setup, options);
  const { cluster, notebook, installation, settings, objects } = scene;
  const uses = findUses(scene);
  const hasGateway = installation && installation.gateways.length > 0 && !(await checkBypass(scene, installation));

  if (installation) {
    checkVersion(scene, installation);
    if (!hasGateway) reportUnread(uses, scene, installation);
    checkPluginsServed(uses, scene, installation);
  }
  if (settings) {
    const purserUses = uses.filter((use) => involvesPurser(use, scene));
    checkNamespaceSetting(scene, settings);
    await notebook.attempt('that Purser has a token', () => checkTokenMounted(scene));
    await checkState(purserUses, scene);
    await checkProjects(purserUses, scene, settings);
  }
  await checkSecrets(scene);

  return {
    findings: notebook.findings,
    hasGateway,
    locate: (diagnosis) => ({
      ...diagnosis,
      cluster: cluster.address,
      findings: diagnosis.findings.map((found) => (objects.has(found.file) ? inObject(found) : found)),
      setup: { ...diagnosis.setup, files: diagnosis.setup.files.filter(({ file }) => !objects.has(file)) },
    }),
  };
}

/** The location names the subject already, unless that is nested in the object. */
function inObject(found: Finding): Finding {
  const isRepeated = found.subject === found.file.replace(/\/.*\//, '/');
  return { ...found, line: undefined, subject: isRepeated ? undefined : found.subject };
}

async function observe(setup: DeclarativeSetup, { settings: own, namespace, env }: LiveOptions): Promise<Scene> {
  const cluster = await Cluster.connect(currentConnection(env));
  const notebook = new Notebook(cluster.address);
  const home = namespace || own?.argocd?.namespace || (await findArgoCdNamespace(cluster));
  const what = `the gateway, the plugins and Argo CD's version${own ? '' : ', the projects and the state'}`;
  const find = () => findInstallation(cluster, home, notebook);
  // A cluster without Argo CD still has Secrets to check. Whoever names the namespace expects Argo CD there.
  const installation = await notebook.attempt(what, find, namespace ? 'absent' : undefined);
  const settings = own ?? (installation && (await installedSettings(installation, notebook)));
  const objects = await readObjects(cluster, home, installation, notebook);
  addObjects(setup, objects);
  return { cluster, notebook, home, installation, settings, hasOwnSettings: own !== undefined, setup, objects, env };
}

function checkNamespaceSetting({ notebook, home, installation }: Scene, settings: Settings): void {
  if (!installation || argoCdNamespace(settings) === home) return;
  notebook.note('settings-unusable', installation.renderers[0]?.workload ?? notebook.cluster, {
    message: `the settings take Argo CD to be in the namespace ${argoCdNamespace(settings)}, and it is in ${home}`,
    fix: {
      text: "Name it in the settings. Purser's chart does, if it is installed in that namespace.",
      yaml: formatYaml({ argocd: { namespace: home } }),
    },
  });
}
