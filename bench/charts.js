// Repeat renders against plain `helm template`. PURSER_CHARTS names a folder of charts; BENCH_VERBOSE lists each.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { chartsIn } from '../test/support/public-charts.js';
import { tool } from '../test/support/tools.js';
import { Workspace } from '../test/support/workspace.js';
import { BARE_NODE, medians, ms, output, purser } from './measure.js';

const ROUNDS = 5;
const geometricMean = (numbers) =>
  Math.exp(numbers.reduce((sum, number) => sum + Math.log(number), 0) / numbers.length);

export async function run() {
  const folder = process.env.PURSER_CHARTS;
  const missing = { name: 'Repeat renders of public charts', figure: 'not run', detail: 'PURSER_CHARTS is not set' };
  const rows = [];
  for (const helm of ['helm', 'helm3']) {
    const workspace = new Workspace({ helm });
    try {
      const label = helm === 'helm' ? 'Helm 4' : 'Helm 3';
      rows.push(
        await pureChart(workspace, label),
        ...(folder ? await publicCharts(workspace, folder, helm, label) : []),
      );
    } finally {
      workspace.remove();
    }
  }
  return folder ? rows : [...rows, missing];
}

async function pureChart(workspace, label) {
  const template = (index) =>
    `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-${index}\ndata:\n  {{- toYaml .Values.settings | nindent 2 }}\n`;
  workspace.chart('pure', {
    'values.yaml': {
      settings: Object.fromEntries(Array.from({ length: 30 }, (_, index) => [`setting${index}`, 'text'])),
    },
    ...Object.fromEntries(Array.from({ length: 20 }, (_, index) => [`map-${index}.yaml`, template(index)])),
  });
  const [node, helm, own] = await medians(
    workspace,
    [BARE_NODE, { program: 'helm', args: ['template', 'pure'] }, purser(['render', 'pure'])],
    31,
  );
  return {
    name: `${label}, a chart with nothing impure: time beyond Helm and bare Node`,
    figure: ms(own - helm - node),
    target: 'at most 25 ms',
    detail: `${ms(own)}; Helm ${ms(helm)}, Node ${ms(node)}`,
  };
}

async function publicCharts(workspace, folder, helm, label) {
  const [counter, log] = ['counting-helm', 'runs'].map((name) => join(workspace.base, name));
  writeFileSync(counter, `#!/bin/sh\nprintf x >> '${log}'\nexec '${tool(helm)}' "$@"\n`, { mode: 0o755 });
  const results = [];
  for (const chart of chartsIn(folder)) {
    const [plain, own] = await medians(
      workspace,
      [{ program: 'helm', args: chart.helm('demo') }, purser(chart.purser('demo'))],
      ROUNDS,
    );
    // The first run through the counter asks that program for its capabilities.
    for (let run = 0; run < 2; run++) {
      rmSync(log, { force: true });
      await output(workspace, purser(chart.purser('demo'), { env: { PURSER_HELM: counter } }));
    }
    results.push({
      name: chart.name,
      ratio: own / plain,
      runs: readFileSync(log).length,
      detail: `${ms(own)}, against ${ms(plain)}`,
    });
  }
  const slow = results.filter(({ runs }) => runs > 1).map(({ name, runs }) => `${name}: ${runs}`);
  return [
    ...(process.env.BENCH_VERBOSE ? results : []),
    {
      name: `${label}, ${results.length} charts: time over helm template's, geometric mean`,
      ratio: geometricMean(results.map(({ ratio }) => ratio)),
      target: 'at most 1.75x',
    },
    {
      name: `${label}: charts that take one run of Helm`,
      figure: `${results.length - slow.length} of ${results.length}`,
      target: 'all',
      detail: slow.join(', '),
    },
  ];
}
