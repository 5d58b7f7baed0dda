// Usage: node scripts/check-charts.js FOLDER [CHART...]
// Prints, for each chart in FOLDER and each Helm version, whether Purser holds it still.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startKubernetes } from '../test/support/kubernetes.js';
import { chartsIn } from '../test/support/public-charts.js';
import { installTools, tool } from '../test/support/tools.js';
import { parseObjects, Workspace } from '../test/support/workspace.js';

const [folder, ...only] = process.argv.slice(2);
const missing = folder ? installTools(['helm', 'helm3', 'kubectl', 'etcd', 'kube-apiserver']) : [];
if (!folder || missing.length > 0) {
  console.error(
    folder ? `Not installed: ${missing.join(', ')}` : 'Usage: node scripts/check-charts.js FOLDER [CHART...]',
  );
  process.exit(2);
}

/** Every scalar of every object, by a path that does not depend on a random name. */
function fields(text) {
  const found = new Map();
  const visit = (node, path) => {
    if (typeof node !== 'object' || node === null || node instanceof Date) found.set(path, String(node));
    else for (const [key, child] of Object.entries(node)) visit(child, `${path}/${key}`);
  };
  for (const [index, object] of parseObjects(text).entries()) visit(object, `${object.kind}#${index}`);
  return found;
}

function differences(one, other) {
  if (one === other) return [];
  const [left, right] = [fields(one), fields(other)];
  return [...new Set([...left.keys(), ...right.keys()])].filter((path) => left.get(path) !== right.get(path));
}

/** Applies what a bare API server can take, without anything that would make it call a Service. */
async function apply(kubernetes, workspace, text, namespace) {
  const objects = parseObjects(text).filter(({ kind }) => kind !== 'APIService');
  for (const { kind, spec } of objects) if (kind === 'CustomResourceDefinition') delete spec.conversion;
  const args = [
    '--kubeconfig',
    kubernetes.kubeconfig,
    'apply',
    '--server-side',
    '--force-conflicts',
    '--validate=false',
    '-n',
    namespace,
    '-f',
    '-',
  ];
  const isHere = ({ metadata }) => (metadata.namespace || namespace) === namespace;
  const input = objects
    .filter(isHere)
    .map((object) => JSON.stringify(object))
    .join('\n');
  const { stdout } = await workspace.run(tool('kubectl'), args, { input });
  return `${stdout.split('\n').filter(Boolean).length}/${objects.length}`;
}

async function check(chart, helm, kubernetes) {
  const workspace = new Workspace({ helm, env: { KUBECONFIG: kubernetes.kubeconfig } });
  const namespace = chart.name.toLowerCase();
  const state = join(workspace.base, 'state');
  const output = async (run) => {
    const { status, stdout, stderr } = await run;
    if (status !== 0) throw new Error(stderr.replace(/\s+/g, ' ').slice(0, 400));
    return stdout;
  };
  const plain = () => output(workspace.run('helm', chart.helm(namespace)));
  const render = () => output(workspace.purser([...chart.purser(namespace), '--live', '--state-dir', state]));

  await kubernetes.createNamespace(namespace);
  const [native, first] = [await plain(), await render()];
  const firstAt = Date.now();
  return async () => {
    await sleep(firstAt + 61_000 - Date.now());
    const drifting = new Set(differences(native, await plain()));
    const later = differences(first, await render());
    const applied = await apply(kubernetes, workspace, first, namespace);
    const afterApply = differences(first, await render());
    rmSync(state, { recursive: true, force: true });
    const adopted = differences(first, await render());
    workspace.remove();
    const unlike = differences(native, first).filter((path) => !drifting.has(path));
    return { drifting: drifting.size, later, applied, afterApply, unlike, adopted };
  };
}

const verdict = (paths) => (paths.length === 0 ? 'same' : `${paths.length} differ: ${paths.slice(0, 3).join(' ')}`);
console.log(
  '| Chart | Helm | Fields that drift under Helm | A minute later | Objects applied | After apply | Other fields against Helm | After the state is lost |',
);
console.log(`|${' --- |'.repeat(8)}`);
for (const helm of ['helm', 'helm3']) {
  const kubernetes = await startKubernetes();
  const started = [];
  for (const chart of chartsIn(folder, only)) {
    started.push([chart, await check(chart, helm, kubernetes).catch((error) => () => Promise.reject(error))]);
  }
  for (const [{ name }, finish] of started) {
    const cells = await finish().then(
      ({ drifting, later, applied, afterApply, unlike, adopted }) => {
        if (later.length + unlike.length > 0) process.exitCode = 1;
        return [drifting, verdict(later), applied, verdict(afterApply), verdict(unlike), verdict(adopted)];
      },
      (error) => {
        process.exitCode = 1;
        return [`FAILED: ${error.message}`];
      },
    );
    console.log(`| ${[name, helm === 'helm' ? 4 : 3, ...cells].join(' | ')} |`);
  }
  await kubernetes.stop();
}
