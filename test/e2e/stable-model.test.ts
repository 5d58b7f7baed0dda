// Random walks through edits, previews, rollbacks, restores, moves and crashes, in which no live password may change.
// MODEL_RENDERS sets their total length, and MODEL_SEED the first walk's seed. `npm run test:model` is the long run.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startDestinations } from '../support/live-values.js';
import { newTally, walk } from '../support/model-walk.js';
import { lacks } from '../support/tools.js';

const SEED = Number(process.env.MODEL_SEED ?? 1);
const RENDERS = Number(process.env.MODEL_RENDERS ?? 90);
/** About one round of every kind of step. Many short walks keep a failure short enough to read and to repeat. */
const RENDERS_PER_WALK = 45;
const WALK_TIMEOUT_MS = 900_000;
/** In fewer renders than this, a single stop would decide the rate. */
const RENDERS_FOR_A_RATE = 500;

const WALKS = Array.from({ length: Math.ceil(RENDERS / RENDERS_PER_WALK) }, (_, index) => ({
  seed: SEED + index,
  renders: Math.min(RENDERS_PER_WALK, RENDERS - index * RENDERS_PER_WALK),
}));

function summaryOf({ renders, killed, steps, stops }: ReturnType<typeof newTally>): string {
  const counted = (counts) => counts.toSorted().map(([name, count]) => `${String(count).padStart(6)}  ${name}`);
  const stopCounts = [...new Set(stops)].map((message) => [message, stops.filter((each) => each === message).length]);
  return [
    `${renders} renders in ${WALKS.length} walks from seed ${SEED}: ${killed} killed, ${stops.length} stopped`,
    ...counted(Object.entries(steps)),
    ...counted(stopCounts),
  ].join('\n');
}

describe.skipIf(lacks('helm', 'kubectl', 'etcd', 'kube-apiserver', 'age-keygen'))('a random walk', () => {
  const tally = newTally();
  let destinations: Awaited<ReturnType<typeof startDestinations>>;
  beforeAll(async () => {
    destinations = await startDestinations({ withEdge: true });
  });
  afterAll(async () => {
    process.stdout.write(`${summaryOf(tally)}\n`);
    await destinations?.stop();
  });

  test.concurrent.each(WALKS)(
    'changes, moves and shares no live password (seed $seed)',
    async ({ seed, renders }) => walk(await destinations.application(), { seed, renders, tally }),
    WALK_TIMEOUT_MS,
  );

  test('seldom stops', () => {
    const tolerated = RENDERS >= RENDERS_FOR_A_RATE ? 0.02 : 0.1;
    expect(tally.stops.length / tally.renders).toBeLessThan(tolerated);
  });
});
