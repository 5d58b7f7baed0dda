// What the files under deploy/ produce, through real Helm and Kustomize.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { writeFiles } from './repositories.js';
import { QUIET, ROOT, tool } from './tools.js';
import { parseObjects } from './workspace.js';

export const CHART = join(ROOT, 'deploy/chart');
export const IMAGE = 'registry.example/purser:0.1.0';

function inNewFolder(action) {
  const folder = mkdtempSync(join(tmpdir(), 'purser-install-'));
  try {
    return action(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Runs `helm` (version 4) or `helm3`. `values` come last, and without a `kubeconfig` it has no cluster. */
export function helm(args, { values, program = 'helm', kubeconfig } = {}) {
  return inNewFolder((home) =>
    execFileSync(tool(program), values ? [...args, '--values=-'] : args, {
      input: values && JSON.stringify(values),
      encoding: 'utf8',
      stdio: 'pipe',
      maxBuffer: 2 ** 26,
      env: { ...QUIET, HOME: home, KUBECONFIG: kubeconfig },
    }),
  );
}

export function installChart({ kubeconfig }, values, { namespace = 'argocd', flags = [], program = 'helm' } = {}) {
  const args = ['upgrade', '--install', 'purser', CHART, `--namespace=${namespace}`, ...flags];
  return helm(args, { values, program, kubeconfig });
}

/** Builds `kustomization`, as a user's, on the manifests in `base`. `components` are folders of deploy/kustomize. */
export function withComponents(base, components, kustomization = {}) {
  return inNewFolder((folder) => {
    cpSync(join(ROOT, 'deploy/kustomize'), join(folder, 'purser'), { recursive: true });
    writeFiles(folder, {
      'base.yaml': base,
      'kustomization.yaml': {
        ...kustomization,
        resources: ['base.yaml'],
        components: components.map((name) => `purser/${name}`),
      },
    });
    return parseObjects(execFileSync(tool('kustomize'), ['build', folder], { encoding: 'utf8', maxBuffer: 2 ** 26 }));
  });
}

/** Throws unless the API server would admit this pod where the Pod Security level is `restricted`. */
export async function admitRestricted(kube, { metadata, spec }) {
  const namespaces = '/api/v1/namespaces';
  if (!(await kube.api('GET', `${namespaces}/restricted`))) {
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await kube.api('POST', namespaces, { metadata: { name: 'restricted', labels } });
  }
  const pod = { metadata: { ...metadata, name: 'trial' }, spec };
  return kube.api('POST', `${namespaces}/restricted/pods?dryRun=All&fieldValidation=Strict`, pod);
}
