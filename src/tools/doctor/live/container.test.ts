import { expect, it } from 'vitest';
import type { ClusterReader } from './cluster.ts';
import { Container } from './container.ts';

function containerRunning(command: string[]): Container {
  const spec = { name: 'main', command, env: [{ name: 'HOST', value: 'direct' }] };
  return new Container({ spec: { template: { spec: { containers: [spec] } } } }, spec, {} as ClusterReader);
}

it.each([
  [['argocd-server', '--repo-server', '$(HOST):8081']],
  [['sh', '-c', 'exec argocd-server \\\n  --repo-server="$HOST:8081"\n']],
  [['sh', '-c', 'entrypoint.sh argocd-server --repo-server $(HOST):8081']],
  [['sh', '-c', 'exec argocd-server "$@"', '--', '--repo-server', 'direct:8081']],
  [
    [
      'sh',
      '-ec',
      'update-ca-certificates --fresh;argocd-server --repo-server direct:8081; # was --repo-server old:8081',
    ],
  ],
])('finds the program and its flag in %j', async (command) => {
  const container = containerRunning(command);
  expect(container.runs('argocd-server')).toBe(true);
  expect((await container.setting('--repo-server'))?.value).toBe('direct:8081');
});
