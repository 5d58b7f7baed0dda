// What the repo-server does with a plugin source, for the stand-in: the same variables, and the real plugin.
import { responseOf } from './native-helm.js';
import { parseObjects } from './workspace.js';

export async function renderWithPlugin(workspace, { appName, namespace, projectName, kubeVersion = '', source }, env) {
  const { env: entries = [], parameters = null } = source.plugin;
  const { status, stdout, stderr } = await workspace.purser(['plugin', 'generate'], {
    cwd: source.path,
    env: {
      ...env,
      ...Object.fromEntries(entries.map(({ name, value }) => [`ARGOCD_ENV_${name}`, value])),
      ARGOCD_APP_NAME: appName,
      ARGOCD_APP_NAMESPACE: namespace,
      ARGOCD_APP_PROJECT_NAME: projectName,
      ARGOCD_APP_SOURCE_PATH: source.path,
      ARGOCD_APP_PARAMETERS: JSON.stringify(parameters),
      KUBE_VERSION: kubeVersion,
    },
  });
  if (status !== 0) throw new Error(stderr);
  return { ...responseOf(parseObjects(stdout)), sourceType: 'Plugin' };
}
