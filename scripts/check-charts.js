// Checks that Purser holds charts still, and that it keeps what real Helm keeps, on a real API server.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { startKubernetes } from '../test/support/kubernetes.js';
import { chartsIn, upgradesIn } from '../test/support/public-charts.js';
import { installTools, ROOT } from '../test/support/tools.js';
import { checkAdoption, checkUpgrade } from './check-charts/against-helm.js';
import { builtInKinds } from './check-charts/cluster.js';
import { checkHoldsStill } from './check-charts/holds-still.js';
import { createWorkspace, Trial } from './check-charts/trial.js';

const USAGE = `Usage: node scripts/check-charts.js FOLDER [CHART...] [FLAGS]

FOLDER holds charts, and upgrades as NAME/old and NAME/new. NAME.values.json beside either holds its values.

  --helm 4|3          One version of Helm (default: both)
  --only still|helm   Only whether renders hold still, or only the comparison with helm install and upgrade
  --jobs NUMBER       How many charts at once (default: 2)
  --verbose           Name every key, field and object
  --keep              Keep the files and the API server until Ctrl-C, and print how to repeat each render`;

const HELM_PROGRAMS = { 4: 'helm', 3: 'helm3' };

const { options, subjects } = readArguments();
// Other people's charts run here, and Helm fetches whatever their schemas refer to.
if (hasNetwork()) {
  const args = [join(ROOT, 'test/support/isolate.js'), process.execPath, ...process.argv.slice(1)];
  process.exit(spawnSync(process.execPath, args, { stdio: 'inherit' }).status ?? 1);
}
const missing = installTools(['helm', 'helm3', 'kubectl', 'etcd', 'kube-apiserver']);
if (missing.length > 0) refuse(`Not installed: ${missing.join(', ')}`);

// Leaving through exit stops the servers.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
const kubernetes = await startKubernetes();
const kinds = await builtInKinds(kubernetes);
const failed = new Set();
console.log('| Chart | Helm | Check | Verdict | Detail |\n| --- | --- | --- | --- | --- |');
for (const version of options.helm ? [options.helm] : ['4', '3']) await checkWith(version);
console.log(failed.size === 0 ? '\nAll passed.' : `\nFailed: ${[...failed].join(', ')}`);
process.exitCode = failed.size === 0 ? 0 : 1;
if (options.keep) console.log(`The API server runs until Ctrl-C, or: kill ${process.pid}`);
else await kubernetes.stop();

async function checkWith(version) {
  const workspace = createWorkspace(HELM_PROGRAMS[version], kubernetes);
  const waiting = [...subjects];
  // The last check of a chart waits for the clock, and must not hold up the next chart.
  let lastChecks = Promise.resolve();
  const work = async () => {
    for (let subject = waiting.shift(); subject; subject = waiting.shift()) {
      const { name } = subject;
      const trial = new Trial({ name, version, workspace, kubernetes, kinds, isKept: options.keep });
      const report = (row) => print(name, version, row);
      const attempt = (check, run) =>
        run().catch((error) => report({ check, problem: error.verdict ?? 'ERROR', details: [error.message] }));

      await trial.cluster.createNamespace();
      if (subject.older) {
        await attempt('upgrade', () => checkUpgrade(trial, subject, report));
        await trial.cluster.clear();
        continue;
      }
      const finish = options.only !== 'helm' && (await attempt('holds still', () => checkHoldsStill(trial, subject)));
      await trial.cluster.clear();
      if (options.only !== 'still') await attempt('adoption', () => checkAdoption(trial, subject, report));
      await trial.cluster.clear();
      if (finish) lastChecks = lastChecks.then(() => attempt('holds still', async () => report(await finish())));
    }
  };
  await Promise.all(Array.from({ length: Number(options.jobs) }, work));
  await lastChecks;
  if (!options.keep) workspace.remove();
}

/** A detail is text, or a labelled list, of which `shown` names are printed unless all are asked for. */
function print(name, version, { check, problem, details }) {
  const describe = ({ label, names, shown = 3 }) => {
    const listed = options.verbose ? names : names.slice(0, shown);
    const rest = listed.length < names.length ? ' ...' : '';
    return `${label}: ${names.length}${listed.length > 0 ? ` (${listed.join(' ')}${rest})` : ''}`;
  };
  const text = details
    .filter((detail) => detail && detail.names?.length !== 0)
    .map((detail) => (typeof detail === 'string' ? detail : describe(detail)))
    .join('; ');
  if (problem) failed.add(name);
  console.log(`| ${[name, version, check, problem ?? 'ok', text.replaceAll('|', '\\|')].join(' | ')} |`);
}

function readArguments() {
  let parsed;
  try {
    parsed = parseArgs({
      allowPositionals: true,
      options: {
        helm: { type: 'string' },
        only: { type: 'string' },
        jobs: { type: 'string', default: '2' },
        verbose: { type: 'boolean' },
        keep: { type: 'boolean' },
      },
    });
  } catch (error) {
    refuse(`${error.message}\n\n${USAGE}`);
  }
  const { helm, only, jobs } = parsed.values;
  const [folder, ...names] = parsed.positionals;
  const areFlagsValid =
    [undefined, '3', '4'].includes(helm) && [undefined, 'still', 'helm'].includes(only) && /^[1-9]\d*$/.test(jobs);
  if (!folder || !areFlagsValid) refuse(USAGE);
  if (!existsSync(folder)) refuse(`There is no folder ${folder}.`);

  const found = [...chartsIn(folder, names), ...(only === 'still' ? [] : upgradesIn(folder, names))];
  const unknown = names.filter((name) => !found.some((subject) => subject.name === name));
  if (unknown.length > 0 || found.length === 0) refuse(`${folder} has no ${unknown.join(', ') || 'charts'} to check.`);
  return { options: parsed.values, subjects: found };
}

function hasNetwork() {
  return Object.values(networkInterfaces()).some((addresses) => addresses.some(({ internal }) => !internal));
}

function refuse(message) {
  console.error(message);
  process.exit(2);
}
