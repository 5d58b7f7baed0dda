// Real Helm is the oracle: from the same live Secrets, Purser must keep every key that `helm upgrade` keeps.
import { isPrunable, nameOf, objectsOf, secretKeysOf } from './manifests.js';
import { HelmFailure, Stop } from './trial.js';

export async function checkAdoption(trial, chart, report) {
  const installed = await trial.release('install', chart);
  const { row } = await compare(trial, { check: 'adoption', chart, installed, state: trial.state('adopted') });
  report(row);
}

/** Goes up and back down twice: after adopting an install by Helm, and after an install by Purser. */
export async function checkUpgrade(trial, { older, newer }, report) {
  const installed = await trial.release('install', older);
  const toOlder = { chart: older, installed };
  const toNewer = { chart: newer, installed: objectsOf(await trial.template(newer)) };
  const walk = async (state, steps) => {
    for (const step of steps) {
      const { row, output } = await compare(trial, { ...step, state });
      report(row);
      if (output === undefined) return;
      await trial.sync(output);
    }
  };

  await walk(trial.state('adopted'), [
    { check: 'adoption', ...toOlder },
    { check: 'upgrade after adoption', ...toNewer },
    { check: 'rollback after adoption', ...toOlder },
  ]);

  // The record of the release stays, so that Helm can be asked to upgrade what Purser installed.
  await trial.cluster.clear();
  const state = trial.state('installed');
  await trial.sync(await trial.render('install', older, state));
  await walk(state, [
    { check: 'upgrade after install', ...toNewer },
    { check: 'rollback after install', ...toOlder },
  ]);
}

/** Purser goes first, since a render changes nothing in the cluster. `installed` is what an install of `chart` has. */
async function compare(trial, { check, chart, installed, state }) {
  const { cluster, namespace } = trial;
  const liveSecrets = await cluster.read('Secret');
  const output = await orError(Stop, trial.render(check, chart, state));
  const upgraded = await orError(HelmFailure, trial.release('upgrade', chart));
  const helmFailure = upgraded instanceof HelmFailure && upgraded.message;
  if (output instanceof Stop) return { row: { check, problem: 'STOP', details: [output.message, helmFailure] } };

  const objects = objectsOf(output);
  const templated = objectsOf(await trial.template(chart));
  const before = secretKeysOf(liveSecrets, namespace);
  const afterHelm = helmFailure ? new Map() : secretKeysOf(await cluster.read('Secret'), namespace);
  const writtenByHelm = secretKeysOf(helmFailure ? [] : upgraded, namespace);
  const writtenByPurser = secretKeysOf(objects, namespace);
  // Whatever only Helm's upgrade made must not be live at the next step.
  await cluster.clear([...liveSecrets, ...objects]);

  const filled = [...before.keys()].filter((key) => before.get(key) !== '');
  const isKeptByHelm = (key) => afterHelm.get(key) === before.get(key);
  // Unlike `helm template`, an install cuts the line break from a block of text at the end of a template.
  const asInstalled = (key) => btoa(atob(writtenByPurser.get(key)).replace(/\n$/, ''));
  const isFixedText = (key) => secretKeysOf(templated, namespace).get(key) === writtenByPurser.get(key);
  const isChanged = (key) =>
    writtenByPurser.has(key) &&
    writtenByPurser.get(key) !== before.get(key) &&
    !(asInstalled(key) === before.get(key) && isFixedText(key));
  // A key that both leave out stays in the cluster, unless Argo CD owns its Secret and prunes it.
  const [owned, stillWanted] = [liveSecrets.filter(isPrunable), installed].map((list) => secretKeysOf(list, namespace));
  const isDropped = (key) =>
    !writtenByPurser.has(key) && (writtenByHelm.has(key) || (owned.has(key) && stillWanted.has(key)));
  const keptByHelm = filled.filter(isKeptByHelm);
  const [changed, dropped] = [keptByHelm.filter(isChanged), keptByHelm.filter(isDropped)];
  const changedByBoth = filled.filter((key) => isChanged(key) && !isKeptByHelm(key));
  const details = [
    helmFailure || `Helm keeps ${keptByHelm.length} of ${filled.length} keys`,
    { label: 'of those, changed', names: changed, shown: Infinity },
    { label: 'of those, not in the output', names: dropped, shown: Infinity },
    helmFailure
      ? { label: 'changed, with no oracle', names: changedByBoth, shown: Infinity }
      : { label: 'changed, as by Helm', names: changedByBoth, shown: 0 },
    { label: 'objects lacking', names: lacking(installed, objects) },
  ];
  return { output, row: { check, problem: changed.length + dropped.length > 0 ? 'LOSS' : undefined, details } };
}

/** The names of the expected objects that are absent. One with another name, of the same kind, has a random name. */
function lacking(expected, objects) {
  const without = (these, those) => {
    const names = new Set(those.map(nameOf));
    return these.filter((object) => !names.has(nameOf(object)));
  };
  const [absent, extra] = [without(expected, objects), without(objects, expected)];
  const count = (list, kind) => list.filter((object) => object.kind === kind).length;
  return absent.filter(({ kind }) => count(absent, kind) > count(extra, kind)).map(nameOf);
}

function orError(type, promise) {
  return promise.catch((error) => (error instanceof type ? error : Promise.reject(error)));
}
