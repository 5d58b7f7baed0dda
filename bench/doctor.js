// Checking a folder of Applications without rendering, against the start of bare Node.
import { strictEqual } from 'node:assert';
import { Workspace } from '../test/support/workspace.js';
import { BARE_NODE, ms, purser } from './measure.js';

const APPLICATIONS = 2000;
const ROUNDS = 7;
const FAULTS_EACH = 4;

export async function run() {
  const workspace = new Workspace();
  try {
    return [await compare(workspace, 'sound', 0), await compare(workspace, 'faulty', FAULTS_EACH)];
  } finally {
    workspace.remove();
  }
}

async function compare(workspace, folder, faults) {
  for (let index = 0; index < APPLICATIONS; index++) {
    workspace.write({ [`${folder}/team${index % 40}/app${index}.yaml`]: application(`app${index}`, faults > 0) });
  }
  const { summary } = JSON.parse((await workspace.purser(['doctor', folder, '-o', 'json'])).stdout);
  strictEqual(summary.applications, APPLICATIONS);
  strictEqual(summary.errors, APPLICATIONS * faults);

  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) {
    rounds.push([await timed(workspace, BARE_NODE), await timed(workspace, purser(['doctor', folder]))]);
  }
  const median = (command, kind) => rounds.map((round) => round[command][kind]).sort((a, b) => a - b)[ROUNDS >> 1];
  return {
    name: `doctor on ${APPLICATIONS} Applications with ${faults} faults each: its CPU time over bare Node's`,
    ratio: median(1, 'cpu') / median(0, 'cpu'),
    target: 'under 20x',
    detail: `${ms(median(1, 'cpu'))}, against ${ms(median(0, 'cpu'))}; by the clock, ${(median(1, 'clock') / median(0, 'clock')).toFixed(1)}x`,
  };
}

/** CPU time, of all threads, holds on a busy machine. */
async function timed(workspace, { program, args }) {
  const script = 'TIMEFORMAT="%R %U %S"; time "$@" > /dev/null';
  const { stderr } = await workspace.run('bash', ['-c', script, 'bash', program, ...args]);
  const [clock, user, system] = stderr.trim().split(' ').map(Number);
  return { clock: clock * 1000, cpu: (user + system) * 1000 };
}

function application(name, isFaulty) {
  return `apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: ${name}
  namespace: argocd
spec:
  project: default
  destination: { server: "https://kubernetes.default.svc", namespace: ${name} } # this cluster
  info:
    - name: about
      value: >-
        One of the shops, which
        the platform team runs.
  source:
    repoURL: https://git.example/platform/apps.git
    targetRevision: main
    path: charts/${name}
    helm:
      valueFiles: [prod.yaml]
      parameters:
        - name: ${isFaulty ? 'purser.onchange' : 'purser.onChange'}
          value: restart
      values: |
        # Enough for a rolling update.
        replicas: 2
        resources: { limits: { cpu: 1, memory: 1Gi } }
        auth:
          existingSecret: ${name}-auth
          password: ${isFaulty ? `hunter2-${name}` : `ref+vault://kv/${name}#/password`}
  syncPolicy:
    automated:
      prune: true
  ignoreDifferences:
    - group: ${isFaulty ? 'v1' : 'apps'}
      kind: Deployment
      jsonPointers:
        - /spec/template/metadata/annotations/checksum${isFaulty ? '/' : '~1'}secret
`;
}
