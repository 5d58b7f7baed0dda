// The first render must equal the second, in which a chart's guards find its Secrets. So they find them at once.
import { Failures } from '../../errors/error.ts';
import { objectId } from '../fields.ts';
import type { Plan } from '../ledger/format.ts';
import type { View } from '../lookups.ts';
import type { Output } from '../output.ts';
import { findValue } from '../recover.ts';
import { type Run, unlessRefused } from '../runner.ts';
import { hiddenView, shownView } from '../view.ts';
import { describe } from './claims.ts';
import type { Reconciliation } from './context.ts';
import { isChecksum, type Target } from './influence.ts';
import { type Kept, refusal } from './keep.ts';

const MAX_ROUNDS = 4;

export interface Final {
  run: Run;
  view: Plan['view'];
  own: Plan['own'];
}

/** Shows the chart as little of its own objects as it can work with, until its output stops changing. */
export async function settleGuards(
  targets: readonly Target[],
  kept: Kept,
  ownIds: ReadonlySet<string>,
  context: Reconciliation,
): Promise<Final> {
  const { base } = kept;
  const ownIn = (output: Output): Plan['own'] => generatedKeys(targets, output, kept, ownIds);
  const first = ownIn(base.output);
  const hasGuard = [...base.lookups.asked].some((id) => Object.keys(first[id] ?? {}).length > 0);
  const unshown: Final = { run: base, view: 'nothing', own: first };
  const hidden = hiddenView(Object.keys(first));
  let [final, seen] = [unshown, hidden];

  for (const view of hasGuard ? (['generated', 'whole'] as const) : []) {
    let own = first;
    for (let round = 0; round < MAX_ROUNDS && final.view === 'nothing'; round++) {
      const shown = shownView(own, view === 'whole' ? base.output : undefined);
      const run = await unlessRefused(context.runner.run(context.draws, shown));
      if (!run || !isFaithful(run.output, targets, kept, context)) break;
      const next = ownIn(run.output);
      if (JSON.stringify(next) === JSON.stringify(own)) [final, seen] = [{ run, view, own }, shown];
      own = next;
    }
  }
  // Showing the whole object takes two runs at every render, so it is done only where it changes something.
  if (final.view === 'whole' && final.run.output.text === base.output.text) [final, seen] = [unshown, hidden];
  joinFollowers(targets, base.output, final.run.output, context);
  await checkPins(kept, final.run, seen, context);
  return final;
}

function generatedKeys(
  targets: readonly Target[],
  output: Output,
  { pins, base }: Kept,
  ownIds: ReadonlySet<string>,
): Plan['own'] {
  const own: Plan['own'] = Object.fromEntries(
    [...ownIds].filter((id) => base.lookups.asked.has(id) || base.lookups.hasListed).map((id) => [id, {}]),
  );
  for (const target of targets) {
    const field = output.at(target.position);
    const id = field?.holder && objectId(field.owner);
    if (!id || !base.lookups.asked.has(id)) continue;
    own[id] = { ...own[id], [field.key]: pins.find((pin) => pin.target === target)?.value ?? field.value };
  }
  return own;
}

/** Finding its Secret must not make the chart drop an object, lose a supplied value, or change a stored password. */
function isFaithful(
  output: Output,
  targets: readonly Target[],
  { base, pins }: Kept,
  { draws, release }: Reconciliation,
): boolean {
  const mayChange = (position: string): boolean => {
    const target = targets.find((each) => each.position === position);
    if (!target) return base.output.at(position)?.holder !== 'Secret';
    const pin = pins.find((each) => each.target === target);
    if (pin) return output.at(position)?.value === pin.value;
    const isStored =
      release.landings[target.id]?.value !== undefined && target.units.every((unit) => !draws.isNew(unit));
    return output.at(position) !== undefined && !isStored;
  };
  return base.output.isContainedIn(output) && base.output.changedIn(output).every(mayChange);
}

/** A helper that is called twice draws twice, until its guard gives both calls one value. They then share one draw. */
function joinFollowers(targets: readonly Target[], base: Output, final: Output, { draws }: Reconciliation): void {
  const isUnchanged = ({ position }: Target): boolean => base.at(position)?.value === final.at(position)?.value;
  for (const follower of targets.filter((target) => !isUnchanged(target))) {
    const text = final.at(follower.position)?.value ?? '';
    const leaders = targets.filter(
      (target) => isUnchanged(target) && target.isBare && findValue(text, final.at(target.position)?.value ?? '\0'),
    );
    for (const unit of follower.units) {
      const [original, ...others] = leaders
        .flatMap(({ units }) => units)
        .filter(({ first }) => first.site === unit.first.site);
      if (original && others.length === 0) draws.redirect(draws.drawOf(unit), draws.drawOf(original));
    }
  }
}

/** A pinned value replaces what its draws gave, so nothing else may still depend on those. */
async function checkPins({ pins }: Kept, final: Run, view: View, context: Reconciliation): Promise<void> {
  if (pins.length === 0) return;
  const { output } = await context.runner.run(context.draws.varying(pins.flatMap(({ target }) => target.units)), view);
  const pinned = new Set(pins.map(({ target }) => target.position));
  const others = final.output.changedIn(output).filter((position) => !pinned.has(position));
  const [other] = others.flatMap((position) => final.output.at(position) ?? []).filter((field) => !isChecksum(field));

  const failures = new Failures();
  for (const pin of pins) {
    const isGuarded = output.at(pin.target.position)?.value === pin.value;
    const mayBeTheCause = !isGuarded || pins.every(({ target, value }) => output.at(target.position)?.value === value);
    if (other && mayBeTheCause)
      failures.add(
        refusal(pin, `${describe(other)} is made from the same value, and cannot be made to agree`, context),
      );
    else if (pin.isLive) context.notify(`kept the live value of ${describe(pin.target.field)}`);
  }
  failures.throwIfAny();
}
