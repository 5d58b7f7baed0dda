// Keeps a ledger small over years of upgrades. A password in a Secret or a ConfigMap is never dropped.
import { followsInput, isPassword, natureOf } from '../template/functions.ts';
import type { Release, Slot } from './format.ts';

/** Argo CD renders previews and older revisions between two renders of the deployed one. */
const PLANS_KEPT = 12;
const RESULTS_KEPT = 3;
const DORMANT_KEPT = 32;

export function prune(release: Release): void {
  release.plans = release.plans.slice(0, PLANS_KEPT);
  const planned = new Set(release.plans.flatMap(({ results }) => results));
  const plannedDraws = new Set([...planned].map((name) => name.split('/')[0]));
  const isPlanned = ({ draw }: Slot): boolean => plannedDraws.has(draw);

  const dormant: string[] = [];
  for (const [id, landing] of Object.entries(release.landings)) {
    const isPrecious = (slot: Slot): boolean => /^(Secret|ConfigMap)\//.test(id) && isPassword(natureOf(slot.kind));
    landing.slots = landing.slots.filter((slot) => !slot.isDormant || isPlanned(slot) || isPrecious(slot));
    if (!landing.slots.some((slot) => isPlanned(slot) || isPrecious(slot))) dormant.push(id);
  }
  for (const id of dormant.slice(0, -DORMANT_KEPT)) delete release.landings[id];
  for (const [call, draw] of Object.entries(release.loose)) if (!plannedDraws.has(draw)) delete release.loose[call];

  const landed = new Set(Object.values(release.landings).flatMap(({ slots }) => slots.map(({ draw }) => draw)));
  for (const [id, draw] of Object.entries(release.draws)) {
    if (!landed.has(id) && !plannedDraws.has(id)) delete release.draws[id];
    else if (followsInput(natureOf(draw.function))) {
      draw.results = draw.results.filter(({ input }, age) => age < RESULTS_KEPT || planned.has(`${id}/${input}`));
    }
  }
}
