// A render with no plan to follow: the first one, or one after the chart or its values have changed.
import { secretFields } from '../fields.ts';
import type { Plan } from '../ledger/format.ts';
import { prune } from '../ledger/prune.ts';
import { layersOf } from '../recover.ts';
import type { Run } from '../runner.ts';
import { hiddenView } from '../view.ts';
import { bindUnits } from './bind.ts';
import { describe } from './claims.ts';
import type { Reconciliation } from './context.ts';
import { refuseFixedFallbacks } from './fallbacks.ts';
import { settleGuards } from './guards.ts';
import { type Target, traceInfluence } from './influence.ts';
import { keepValues } from './keep.ts';
import { planOf } from './plan.ts';
import { recordLandings, recordLoose } from './record.ts';
import type { Survey } from './survey.ts';
import { type Unit, unitsOf } from './units.ts';

/** Works out which stored value belongs to which call, and updates the release. Returns the plan and its run. */
export async function reconcile(
  { run: survey, own }: Survey,
  inputs: string,
  context: Reconciliation,
): Promise<{ plan: Plan; run: Run; landings: string[] }> {
  const { runner, draws, release, live } = context;
  const hidden = hiddenView(own);
  const decoded = (): string[] => secretFields(survey.output.manifests, '').flatMap(({ value }) => layersOf(value));
  const units = survey.calls.length > 0 ? unitsOf(survey.calls, [survey.output.text, ...decoded()].join('\n')) : [];
  for (const unit of units) draws.bind(unit);

  const probe = (varied: readonly Unit[]): Promise<Run> => runner.run(draws.varying(varied), hidden);
  const traced = units.length > 0 ? await traceInfluence(survey.output, units, probe) : undefined;
  const targets = withoutFresh(traced?.targets ?? [], context);
  const influence = { targets, structural: traced?.structural ?? new Set<Unit>() };
  const isFirstLook =
    live.isInReach && (release.plans.length === 0 || targets.some(({ id }) => release.landings[id]?.isUnchecked));
  if (isFirstLook) await refuseFixedFallbacks(survey, targets, context);
  bindUnits(units, influence, context);
  draws.fallback = (call) => release.loose[context.looseKey(call)];

  const isAsSurveyed = survey.calls.every((call) => JSON.stringify(draws.recall(call)) === JSON.stringify(call.value));
  const kept = await keepValues(targets, isAsSurveyed ? survey : await runner.run(draws, hidden), hidden, context);
  const final = await settleGuards(targets, kept, own, context);

  recordLandings(targets, kept, final.run, context);
  recordLoose([...kept.base.calls, ...final.run.calls], targets, context);
  release.draws = draws.all;
  const plan = await planOf(inputs, kept, final, context);
  // Older plans may rest on a value that a live one has just replaced.
  release.plans = [plan, ...release.plans.filter((other) => other.inputs !== inputs && !kept.hasReplaced)];
  prune(release);
  return { plan, run: final.run, landings: targets.map(({ id }) => id) };
}

/** Leaves out the draws that follow the revision. One that another template's Secret also holds is a password, and stays. */
function withoutFresh(targets: readonly Target[], { fresh, isFresh, notify }: Reconciliation): Target[] {
  const isFromFresh = ({ field }: Target): boolean =>
    [...fresh].some(({ name }) => field.manifest.origin.endsWith(`/${name}`));
  const held = new Set(
    targets.filter((target) => target.field.holder === 'Secret' && !isFromFresh(target)).flatMap(({ units }) => units),
  );
  const lasts = (unit: Unit): boolean => held.has(unit) || !isFresh(unit.first);
  for (const { field, units } of targets) {
    if (field.holder === 'Secret' && !units.every(lasts))
      notify(`${describe(field)} changes with every revision, since its template is fresh`);
  }
  return targets
    .map((target) => ({
      ...target,
      units: target.units.filter(lasts),
      visible: new Map([...target.visible].filter(([unit]) => lasts(unit))),
      isBare: target.isBare && target.units.every(lasts),
    }))
    .filter(({ units }) => units.length > 0);
}
