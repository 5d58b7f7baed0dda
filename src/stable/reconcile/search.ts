// Narrows down which units a field depends on, in few runs of Helm. A run with some units varied says one of three
// things about each field: it is as before, so it depends on none of them; it is as with all varied, so it depends on
// no others; or neither.
import type { Output, Position } from '../output.ts';
import type { Unit } from './units.ts';

export type Probe = (varied: readonly Unit[]) => Promise<Output>;

export interface Suspects {
  /** The units that the field may depend on. */
  possible: Set<Unit>;
  /** Those that it is known to depend on. */
  certain: Set<Unit>;
}

const PARALLEL_PROBES = 3;

/** Shrinks each field's `possible` to the units that it depends on. */
export async function narrow(
  fields: ReadonlyMap<Position, Suspects>,
  units: readonly Unit[],
  runs: { survey: Output; allVaried: Output; probe: Probe },
): Promise<void> {
  const doubtsOf = ({ possible, certain }: Suspects): Unit[] =>
    possible.size > 1 ? [...possible].filter((unit) => !certain.has(unit)) : [];
  const inDoubt = (): Unit[] => {
    const doubts = new Set([...fields.values()].flatMap(doubtsOf));
    return units.filter((unit) => doubts.has(unit));
  };

  const learn = (pool: ReadonlySet<Unit>, output: Output): void => {
    for (const [position, suspects] of fields) {
      const [value, before, allVaried] = [output, runs.survey, runs.allVaried].map((each) => each.at(position)?.value);
      const isCleared = (unit: Unit): boolean =>
        value === before ? pool.has(unit) : value !== undefined && value === allVaried && !pool.has(unit);
      for (const unit of doubtsOf(suspects).filter(isCleared)) suspects.possible.delete(unit);
      const [cause, ...others] = [...suspects.possible].filter((unit) => pool.has(unit));
      if (value !== before && cause && others.length === 0) suspects.certain.add(cause);
    }
  };
  const test = async (pools: Unit[][]): Promise<void> => {
    const work = async (): Promise<void> => {
      for (let pool = pools.pop(); pool; pool = pools.pop()) learn(new Set(pool), await runs.probe(pool));
    };
    await Promise.all(Array.from({ length: PARALLEL_PROBES }, work));
  };

  // Most units that can be seen nowhere land only in checksums, or not at all, and one run clears them.
  const unseen = units.filter((unit) => ![...fields.values()].some(({ certain }) => certain.has(unit)));
  if (unseen.length > 0 && unseen.length < units.length && inDoubt().length > 0) await test([unseen]);
  await test(halvings(inDoubt()));
  await test(separately(inDoubt(), [...fields.values()]));
}

/** One pool for each bit of a Gray code. A field's units mostly come in a row, and neighbours differ in one bit. */
function halvings(units: Unit[]): Unit[][] {
  const bits = units.length > 2 ? Math.ceil(Math.log2(units.length)) : 0;
  return Array.from({ length: bits }, (_, bit) => units.filter((_unit, index) => ((index ^ (index >> 1)) >> bit) & 1));
}

/** Pools in which no two units are suspects for the same field, so that each run settles one for every field. */
function separately(units: Unit[], fields: Suspects[]): Unit[][] {
  const pools: { units: Unit[]; fields: Set<Suspects> }[] = [];
  for (const unit of units) {
    const touched = fields.filter(({ possible }) => possible.has(unit));
    const pool = pools.find((each) => !touched.some((field) => each.fields.has(field))) ?? {
      units: [],
      fields: new Set(),
    };
    if (pool.units.push(unit) === 1) pools.push(pool);
    for (const field of touched) pool.fields.add(field);
  }
  return pools.map((pool) => pool.units);
}
