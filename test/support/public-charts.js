import { existsSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';

/** The charts in a folder. `NAME.values.json` beside a chart holds the values to render it with. */
export function chartsIn(folder, only = []) {
  const names = readdirSync(folder).filter((name) => existsSync(join(folder, name, 'Chart.yaml')));
  return names
    .filter((name) => only.length === 0 || only.includes(name))
    .map((name) => {
      const [path, values] = [resolve(folder, name), resolve(folder, `${name}.values.json`)];
      const flags = ['--kube-version', '1.33.0', ...(existsSync(values) ? ['-f', values] : [])];
      return {
        name,
        helm: (namespace) => ['template', 'rel', path, '--include-crds', '-n', namespace, ...flags],
        purser: (namespace) => ['render', path, '--app', name, '--release-name', 'rel', '-n', namespace, ...flags],
      };
    });
}
