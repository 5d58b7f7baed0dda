import { execFileSync } from 'node:child_process';
import { onPath } from './tools.js';

/** Whether the Argo CD on PATH is of `release`, such as `3.5`, or later. */
export function isAtLeast(release) {
  const said = execFileSync(onPath('argocd'), ['version', '--client', '--short'], { encoding: 'utf8' });
  return /v(\d+\.\d+)/.exec(said)[1].localeCompare(release, 'en', { numeric: true }) >= 0;
}
