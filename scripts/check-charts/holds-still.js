// Whether later renders equal the first one, and the first one equals Helm's wherever Helm does not drift.
import { cpSync, existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { differences } from './manifests.js';

const MINUTE = 60_000;

/** Returns the function that makes the last render, which needs the chart's objects cleared, and gives the row. */
export async function checkHoldsStill(trial, chart) {
  const [state, stateBeforeApply] = [trial.state('first'), trial.state('before-apply')];
  const plain = await trial.template(chart);
  const first = await trial.render('first render', chart, state);
  // A date that a chart prints to the minute has changed by then.
  const nextMinute = Math.ceil(Date.now() / MINUTE) * MINUTE;
  if (existsSync(state)) cpSync(state, stateBeforeApply, { recursive: true });

  const applied = await trial.sync(first);
  const afterApply = differences(first, await trial.render('after apply', chart, state));
  const afterLoss = differences(first, await trial.render('after the state is lost', chart, trial.state('lost')));

  return async () => {
    await sleep(Math.max(0, nextMinute - Date.now()));
    const drifting = new Set(differences(plain, await trial.template(chart)));
    const later = differences(first, await trial.render('in the next minute', chart, stateBeforeApply));
    const unlikeHelm = differences(plain, first).filter((path) => !drifting.has(path));
    return {
      check: 'holds still',
      problem: later.length + unlikeHelm.length > 0 ? 'DIFFERS' : undefined,
      details: [
        `fields that drift under Helm: ${drifting.size}`,
        `objects applied: ${applied}`,
        { label: 'differ in the next minute', names: later },
        { label: 'other fields unlike Helm', names: unlikeHelm },
        { label: 'differ after apply', names: afterApply },
        { label: 'differ after the state is lost', names: afterLoss },
      ],
    };
  };
}
