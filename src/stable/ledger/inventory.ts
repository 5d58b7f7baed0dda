// What a ledger holds, as people see it, and how they replace parts of it.
import { parseFieldId } from '../fields.ts';
import { followsInput, natureOf } from '../template/functions.ts';
import type { Ledger, Release, Result, Slot } from './format.ts';

/** A generated value at one of the places where it lands. It never holds the value. */
export interface Item {
  kind: string;
  namespace: string;
  name: string;
  key: string;
  madeBy: string;
  createdAt: string;
  expiresAt?: string;
}

export function listItems({ generated, releases }: Ledger): Item[] {
  const named = Object.entries(generated).flatMap(([name, { createdAt, landings }]) =>
    (landings.length > 0 ? landings : [unlanded(name)]).map((id) => ({
      ...parseFieldId(id),
      madeBy: `ref+generated://${name}`,
      createdAt,
    })),
  );
  const drawn = Object.values(releases).flatMap(({ landings, draws }) =>
    Object.entries(landings).map(([id, { slots }]) => {
      const used = slots.flatMap((slot) => draws[slot.draw] ?? []);
      const newest = used.flatMap(({ results }): Result[] => results.slice(0, 1));
      return {
        ...parseFieldId(id),
        madeBy: [...new Set(used.map((draw) => draw.function))].join(', '),
        createdAt:
          newest
            .map(({ createdAt }) => createdAt)
            .sort()
            .at(-1) ?? '',
        expiresAt: newest.flatMap(({ expiresAt }) => expiresAt ?? []).sort()[0],
      };
    }),
  );
  const sortKey = ({ kind, namespace, name, key }: Item): string =>
    [kind !== 'Secret', kind, namespace, name, key].join('/');
  return [...named, ...drawn].sort((a, b) => (sortKey(a) < sortKey(b) ? -1 : 1));
}

/**
 * Forgets the values in the fields that `isChosen` accepts, so that the next render makes new ones. Returns every
 * field that will change, which includes the other uses of those values.
 */
export function rotate(ledger: Ledger, isChosen: (id: string) => boolean): string[] {
  const changed = Object.values(ledger.releases).flatMap((release) => rotateInRelease(release, isChosen));
  for (const [name, { landings }] of Object.entries(ledger.generated)) {
    if (![...landings, unlanded(name)].some(isChosen)) continue;
    changed.push(...(landings.length > 0 ? landings : [unlanded(name)]));
    delete ledger.generated[name];
  }
  ledger.rotated = [...new Set([...ledger.rotated, ...changed])];
  return [...new Set(changed)];
}

function rotateInRelease(release: Release, isChosen: (id: string) => boolean): string[] {
  const landings = Object.entries(release.landings);
  const doomed = new Set(landings.filter(([id]) => isChosen(id)).flatMap(([, { slots }]) => ownDraws(slots)));
  if (doomed.size === 0) return [];

  const changed = landings.filter(([, { slots }]) => slots.some(({ draw }) => doomed.has(draw)));
  for (const [id, landing] of changed) {
    const slots = landing.slots.filter(({ draw }) => !doomed.has(draw));
    if (slots.length > 0) release.landings[id] = { slots, templates: landing.templates, values: landing.values };
    else delete release.landings[id];
  }
  for (const draw of doomed) delete release.draws[draw];
  for (const [call, draw] of Object.entries(release.loose)) if (doomed.has(draw)) delete release.loose[call];
  release.plans = [];
  return changed.map(([id]) => id);
}

/** A certificate is replaced without the CA that signed it, and a hash without the password behind it. */
function ownDraws(slots: Slot[]): string[] {
  const isVisible = ({ around }: Slot): boolean => around.length > 0;
  const hasCover = slots.some((slot) => isVisible(slot) && followsInput(natureOf(slot.kind)));
  return slots.filter((slot) => isVisible(slot) || !hasCover).map(({ draw }) => draw);
}

function unlanded(name: string): string {
  return `generated//generated/${name}`;
}
