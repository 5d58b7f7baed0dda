// Writes the outcome of a reconciliation into the release.
import type { Call } from '../calls.ts';
import { fieldId, secretFields } from '../fields.ts';
import type { Landing } from '../ledger/format.ts';
import type { Run } from '../runner.ts';
import { followsInput } from '../template/functions.ts';
import type { Reconciliation } from './context.ts';
import type { Target } from './influence.ts';
import type { Kept } from './keep.ts';
import { cluesOf, isList, matchSlots } from './slots.ts';

export function recordLandings(
  targets: readonly Target[],
  { pins, base }: Kept,
  final: Run,
  context: Reconciliation,
): void {
  const { release, draws, fingerprint, templates, values, live, rotated } = context;
  for (const target of targets) {
    const old = release.landings[target.id];
    const matched = new Set(old ? matchSlots(target, old, templates, fingerprint).pairs.values() : []);
    const slots = target.units.map((unit) => ({ draw: draws.drawOf(unit), ...cluesOf(unit, target, fingerprint) }));
    const isAlone = target.field.holder === 'Secret' && target.isBare && !isList(old);
    // An entry that has left a list may come back, or still be in the revision that is deployed.
    const dormant = isAlone
      ? []
      : (old?.slots ?? []).filter((slot) => !matched.has(slot) && !slots.some(({ draw }) => draw === slot.draw));
    const landing: Landing = {
      slots: [...slots, ...dormant.map((slot) => ({ ...slot, isDormant: true }))],
      templates,
      values,
    };

    const pin = pins.find((each) => each.target === target);
    if (isAlone) landing.value = pin?.value ?? final.output.at(target.position)?.value;
    if (isAlone) landing.fromDraws = fingerprint(base.output.at(target.position)?.value ?? '');
    if (!live.isInReach && (old ? old.isUnchecked : !rotated.includes(target.id))) landing.isUnchecked = true;
    if (isAlone && old?.wasSupplied) landing.wasSupplied = true;
    if (pin) landing.isPinned = true;
    // The order of landings is the order of their last use.
    delete release.landings[target.id];
    release.landings[target.id] = landing;
  }
  for (const id of secretFields(final.output.manifests, context.runner.helm.namespace).map(fieldId)) {
    const landing = release.landings[id];
    if (landing?.value !== undefined && !targets.some((target) => target.id === id)) landing.wasSupplied = true;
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
