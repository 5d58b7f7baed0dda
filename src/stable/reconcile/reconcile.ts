// A render with no plan to follow: the first one, or one after the chart or its values have changed.
import type { Plan } from '../ledger/format.ts';
import { prune } from '../ledger/prune.ts';
import type { Run } from '../runner.ts';
import { hiddenView } from '../view.ts';
import { bindUnits } from './bind.ts';
import type { Reconciliation } from './context.ts';
import { settleGuards } from './guards.ts';
import { traceInfluence } from './influence.ts';
import { keepValues } from './keep.ts';
import { planOf } from './plan.ts';
import { recordLandings, recordLoose } from './record.ts';
import type { Probe } from './search.ts';
import type { Survey } from './survey.ts';
import { unitsOf } from './units.ts';

/** Works out which stored value belongs to which call, and updates the release. Returns the plan and its run. */
export async function reconcile(
  { run: survey, own }: Survey,
  inputs: string,
  context: Reconciliation,
): Promise<{ plan: Plan; run: Run; landings: string[] }> {
  const { runner, draws, release } = context;
  const hidden = hiddenView(own);
  const units = unitsOf(survey.calls);
  for (const unit of units) draws.bind(unit);

  const lasting = units.filter(({ first }) => !context.isFresh(first));
  const probe: Probe = async (varied) => (await runner.run(draws.varying(varied), hidden)).output;
  const influence =
    lasting.length > 0
      ? await traceInfluence(survey.output, lasting, probe)
      : { targets: [], structural: new Set<never>() };
  const { targets } = influence;
  bindUnits(units, influence, context);
  draws.fallback = (call) => release.loose[context.looseKey(call)];

  const isAsSurveyed = survey.calls.every((call) => JSON.stringify(draws.recall(call)) === JSON.stringify(call.value));
  const kept = await keepValues(targets, isAsSurveyed ? survey : await runner.run(draws, hidden), hidden, context);
  const final = await settleGuards(targets, kept, own, context);

  recordLandings(targets, kept, final.run, context);
  recordLoose([...kept.base.calls, ...final.run.calls], targets, context);
  release.draws = draws.all;
  const plan = await planOf(inputs, kept, final, context);
  release.plans = [plan, ...release.plans.filter((other) => other.inputs !== inputs)];
  prune(release);
  return { plan, run: final.run, landings: targets.map(({ id }) => id) };
}
