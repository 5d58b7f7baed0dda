// How the cost of `ref+generated://` grows with the number of values.
import { join } from 'node:path';
import { Workspace } from '../test/support/workspace.js';
import { median, ms, purser, timed } from './measure.js';

const [FEW, MANY] = [200, 2000];
const ROUNDS = 3;

export async function run() {
  const workspace = new Workspace();
  try {
    const [few, many] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      few.push(await cpuTimes(workspace, FEW, round));
      many.push(await cpuTimes(workspace, MANY, round));
    }
    return ['first', 'repeat'].map((kind) => {
      const [ofFew, ofMany] = [few, many].map((rounds) => median(rounds.map((times) => times[kind])));
      return {
        name: `${MANY.toLocaleString('en')} generated values over ${FEW}: CPU time of a ${kind} render`,
        ratio: ofMany / ofFew,
        target: 'at most 10x',
        detail: `${ms(ofMany)}, against ${ms(ofFew)}`,
      };
    });
  } finally {
    workspace.remove();
  }
}

async function cpuTimes(workspace, count, round) {
  const keys = Array.from({ length: count }, (_, index) => `  key${index}: ref+generated://value${index}\n`);
  workspace.write({
    'secret.yaml': `apiVersion: v1\nkind: Secret\nmetadata:\n  name: shop\nstringData:\n${keys.join('')}`,
  });
  const state = join(workspace.base, `state-${count}-${round}`);
  const render = purser(['render', 'secret.yaml', '--app', 'shop', '--state-dir', state]);
  return { first: (await timed(workspace, render)).cpu, repeat: (await timed(workspace, render)).cpu };
}
