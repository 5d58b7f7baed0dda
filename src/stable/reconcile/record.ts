// Writes the outcome of a reconciliation into the release.
import { memo } from '../../async/memo.ts';
import type { Call } from '../calls.ts';
import type { Landing, Plan } from '../ledger/format.ts';
import type { Run } from '../runner.ts';
import type { PlacedSite } from '../template/chart.ts';
import { followsInput, UNORDERED_FUNCTIONS } from '../template/functions.ts';
import type { Reconciliation } from './context.ts';
import type { Final } from './guards.ts';
import type { Target } from './influence.ts';
import type { Kept } from './keep.ts';
import { cluesOf, isBare, matchSlots } from './slots.ts';

export function recordLandings(targets: readonly Target[], { pins }: Kept, final: Run, context: Reconciliation): void {
  const { release, draws, fingerprint, templates } = context;
  for (const target of targets) {
    const old = release.landings[target.id];
    const matched = new Set(old ? matchSlots(target, old, templates, fingerprint).pairs.values() : []);
    const slots = target.units.map((unit) => ({ draw: draws.drawOf(unit), ...cluesOf(unit, target, fingerprint) }));
    const isAlone = target.field.holder === 'Secret' && isBare(target);
    // An entry that has left a list may come back, or still be in the revision that is deployed.
    const dormant = isAlone
      ? []
      : (old?.slots ?? []).filter((slot) => !matched.has(slot) && !slots.some(({ draw }) => draw === slot.draw));
    const landing: Landing = { slots: [...slots, ...dormant.map((slot) => ({ ...slot, isDormant: true }))], templates };

    const pin = pins.find((each) => each.target === target);
    if (isAlone) landing.value = pin?.value ?? final.output.at(target.position)?.value;
    if (pin) landing.isPinned = true;
    // The order of landings is the order of their last use.
    delete release.landings[target.id];
    release.landings[target.id] = landing;
  }
}

/** Notes draws by their call too, except those in Secrets: a small change may show in one run and not in the next. */
export function recordLoose(
  calls: readonly Call[],
  targets: readonly Target[],
  { release, draws, looseKey }: Reconciliation,
): void {
  const landed = new Set(
    targets
      .filter(({ field }) => field.holder === 'Secret')
      .flatMap(({ units }) => units.map((unit) => draws.drawOf(unit))),
  );
  for (const call of calls) {
    const { draw, input } = draws.refer(call);
    if (!landed.has(draw) && (input === '' || followsInput(call.nature))) release.loose[looseKey(call)] = draw;
  }
}

export function planOf(
  inputs: string,
  { base, pins }: Kept,
  { run, view, own }: Final,
  { draws, runner, fingerprint }: Reconciliation,
): Plan {
  const nameOf = (call: Call): string => Object.values(draws.refer(call)).join('/');
  const answersOf = ({ calls }: Run): Plan['answers'] => {
    const answers = new Map<string, string[]>();
    for (const call of calls) memo(answers, call.site.id, () => []).push(nameOf(call));
    return Object.fromEntries(answers);
  };

  const replayed = view === 'whole' ? [base, run] : [run];
  const called = new Set(replayed.flatMap(({ calls }) => calls.map(({ site }) => site)));
  const isNeeded = (site: PlacedSite): boolean => called.has(site) || UNORDERED_FUNCTIONS.includes(site.name);
  const needsTpl = [...runner.chart.sites.values()].some((site) => !site.file && isNeeded(site));
  const sites = [...runner.chart.sites.values()].filter((site) => isNeeded(site) || (needsTpl && site.name === 'tpl'));
  const results = [...base.calls, ...run.calls].map((call) =>
    followsInput(call.nature) ? nameOf(call) : `${draws.refer(call).draw}/`,
  );
  return {
    inputs,
    output: fingerprint(run.output.text),
    files: [...new Set(sites.flatMap(({ file }) => file?.path ?? []))],
    names: [...new Set(sites.map(({ name }) => name))],
    needsServer: needsTpl || called.size > 0 || replayed.some(({ lookups }) => lookups.isUsed),
    answers: answersOf(run),
    results: [...new Set(results)],
    own,
    view,
    ...(view === 'whole' && { firstAnswers: answersOf(base) }),
    pins: pins.map(({ target }) => target.id),
  };
}
