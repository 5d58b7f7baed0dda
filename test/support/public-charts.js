import { existsSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';

export const RELEASE = 'rel';

const isChart = (...path) => existsSync(join(...path, 'Chart.yaml'));
const namesIn = (folder, only) => readdirSync(folder).filter((name) => only.length === 0 || only.includes(name));

/** The charts in a folder. `NAME.values.json` beside a chart holds the values to render it with. */
export function chartsIn(folder, only = []) {
  return namesIn(folder, only)
    .filter((name) => isChart(folder, name))
    .map((name) => chartAt(folder, name));
}

/** The pairs of versions in a folder: `NAME/old` and `NAME/new`, which share `NAME.values.json`. */
export function upgradesIn(folder, only = []) {
  return namesIn(folder, only)
    .filter((name) => isChart(folder, name, 'old') && isChart(folder, name, 'new'))
    .map((name) => ({ name, older: chartAt(folder, name, 'old'), newer: chartAt(folder, name, 'new') }));
}

function chartAt(folder, name, version = '') {
  const [path, values] = [resolve(folder, name, version), resolve(folder, `${name}.values.json`)];
  const valueFlags = existsSync(values) ? ['-f', values] : [];
  const flags = ['--kube-version', '1.33.0', ...valueFlags];
  return {
    name,
    helm: (namespace) => ['template', RELEASE, path, '--include-crds', '-n', namespace, ...flags],
    /** `verb` is `install` or `upgrade`. */
    helmRelease: (verb, namespace) => [verb, RELEASE, path, '-n', namespace, ...valueFlags],
    purser: (namespace) => ['render', path, '--app', name, '--release-name', RELEASE, '-n', namespace, ...flags],
  };
}
