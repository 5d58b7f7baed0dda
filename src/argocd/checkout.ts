import { normalize } from 'node:path';
import { Repository } from '../lib/files/repository.ts';
import type { Environment } from '../lib/process/run.ts';

/** The checkout that Argo CD has unpacked for a plugin, whose working directory is the application's folder. */
export function argoCdCheckout(env: Environment, cwd: string): Repository {
  const appPath = `/${normalize(env.ARGOCD_APP_SOURCE_PATH || '.').replace(/^\/+|\/+$/g, '')}`;
  // With --plugin-use-manifest-generate-paths only a part is unpacked, so the server's own folder is the surer sign.
  const unpacked = /^.*?\/_cmp_server\/[^/]+/.exec(cwd)?.[0];
  const root = unpacked ?? (cwd.endsWith(appPath) ? cwd.slice(0, -appPath.length) || '/' : cwd);
  const hint = "In a run by hand, set ARGOCD_APP_SOURCE_PATH to the working directory's path in the repository.";
  return new Repository(root, cwd, false, hint);
}
