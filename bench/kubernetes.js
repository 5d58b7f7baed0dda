// A plugin render in projects mode, token request and TLS included.
import { argoCdEnv, startProjectCluster } from '../test/support/projects.js';
import { Workspace } from '../test/support/workspace.js';
import { BARE_NODE, medians, ms, purser } from './measure.js';

export async function run() {
  const cluster = await startProjectCluster();
  const workspace = new Workspace({ env: { KUBECONFIG: cluster.purserKubeconfig } });
  try {
    const names = Array.from({ length: 20 }, (_, index) => `secret-${index}`);
    for (const name of names) await cluster.putSecret('red', name, { password: `password of ${name}` });
    const stringData = Object.fromEntries(names.map((name) => [name, `ref+k8s://v1/Secret/red/${name}/password`]));
    workspace.write({
      'settings.yaml': { tenancy: { mode: 'projects' }, stores: { k8s: { type: 'kubernetes' } } },
      'app/secret.json': { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'shop' }, stringData },
    });
    const render = purser(['plugin', 'generate', '--config', '../settings.yaml'], {
      cwd: 'app',
      env: argoCdEnv('red'),
    });
    const [node, own] = await medians(workspace, [BARE_NODE, render], 31);
    return [
      {
        name: "20 references to 20 Secrets, as a project: time over bare Node's",
        ratio: own / node,
        detail: `${ms(own)}, against ${ms(node)}`,
      },
    ];
  } finally {
    workspace.remove();
    await cluster.stop();
  }
}
