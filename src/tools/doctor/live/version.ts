import { formatYaml } from '../../../lib/yaml/format.ts';
import { textAt } from '../../../lib/yaml/value.ts';
import type { Container } from './container.ts';
import type { Installation } from './installation.ts';
import type { Scene } from './scene.ts';

const FIRST_MAJOR_WITH_PROJECT = 3;
/** The tag of an image by another name may be its builder's own number. */
const STOCK_IMAGE = /(?:^|\/)argo-?cd:v?(\d+\.\d+(?:\.\d+)?)/;
const VERSION = /^v?(\d+\.\d+(?:\.\d+)?)/;

/** It is the repo-server that sets a plugin's variables. The gateway is told the project by every version. */
export function checkVersion({ notebook, settings }: Scene, { repoServers, sidecars }: Installation): void {
  if (settings?.tenancy?.mode !== 'projects' || !sidecars.some(({ purser }) => purser)) return;
  for (const repoServer of repoServers) {
    const version = versionOf(repoServer);
    if (version === undefined) {
      const reason = 'neither its image nor its label app.kubernetes.io/version names a version';
      const next = 'Make sure with `argocd version` that it is 3.0 or later.';
      notebook.notChecked('whether Argo CD tells a plugin the project', reason, next, repoServer.workload);
    } else if (Number.parseInt(version, 10) < FIRST_MAJOR_WITH_PROJECT) {
      notebook.note('argocd-too-old', repoServer.workload, {
        message: `Argo CD ${version} does not tell a plugin the project, and tenancy.mode is projects`,
        fix: {
          text:
            'Upgrade to Argo CD 3.0 or later (the argo-cd chart from 8.0), or use the gateway alone. If all applications ' +
            "may share one identity, set this in the settings (in Purser's chart, settings.tenancy.mode):",
          yaml: formatYaml({ tenancy: { mode: 'single' } }),
        },
      });
    }
  }
}

/** Argo CD 2.8 stopped running the plugins that argocd-cm defines. */
export function runsLegacyPlugins(repoServer: Container): boolean {
  return /^(1\.|2\.[0-7](\.|$))/.test(versionOf(repoServer) ?? '');
}

function versionOf({ spec, workload }: Container): string | undefined {
  const label = textAt(workload, 'metadata', 'labels', 'app.kubernetes.io/version') ?? '';
  return (STOCK_IMAGE.exec(textAt(spec, 'image') ?? '') ?? VERSION.exec(label))?.[1];
}
