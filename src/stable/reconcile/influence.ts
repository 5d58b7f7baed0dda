// Finds where each draw lands. Charts hash, shuffle and splice their draws, so a search of the output is not enough:
// the chart is run again with some draws changed, and a field that stays the same depends on none of those.
import { fieldId, type OutputField } from '../fields.ts';
import type { Output, Position } from '../output.ts';
import { findValue, layersOf } from '../recover.ts';
import { isTelling, tracesOf, type Unit } from './units.ts';

/** A field that depends on draws. */
export interface Target {
  position: Position;
  /** Its name in the ledger. */
  id: string;
  field: OutputField;
  units: Unit[];
  /** The units whose value can be read in it, each with the text around it. */
  visible: Map<Unit, string>;
}

export interface Influence {
  targets: Target[];
  /** Units that decide which fields there are. They have no field to be known by. */
  structural: Set<Unit>;
}

export type Probe = (varied: readonly Unit[]) => Promise<Output>;

const PARALLEL_PROBES = 3;
const CONTEXT_LENGTH = 80;

export async function traceInfluence(survey: Output, units: readonly Unit[], probe: Probe): Promise<Influence> {
  const allVaried = await probe(units);
  const suspects = new Map<Position, Set<Unit>>();
  const visibleAt = new Map<Position, Map<Unit, string>>();
  for (const position of survey.changedIn(allVaried)) {
    const field = survey.at(position) as OutputField;
    const visible = visibleIn(field.value, units);
    if (visible.size === 0 && isChecksum(field)) continue;
    suspects.set(position, new Set(units));
    visibleAt.set(position, visible);
  }

  /** The units that some field may or may not depend on. */
  const inDoubt = (): Unit[] =>
    units.filter((unit) =>
      [...suspects].some(([position, left]) => left.size > 1 && left.has(unit) && !visibleAt.get(position)?.has(unit)),
    );
  const test = async (pools: Unit[][]): Promise<void> => {
    const waiting = pools.filter((pool) => pool.length > 0);
    const work = async (): Promise<void> => {
      for (let pool = waiting.pop(); pool; pool = waiting.pop()) {
        const output = await probe(pool);
        for (const [position, left] of suspects) {
          if (output.at(position)?.value === survey.at(position)?.value) for (const unit of pool) left.delete(unit);
        }
      }
    };
    await Promise.all(Array.from({ length: PARALLEL_PROBES }, work));
  };

  // Most unseen units land only in checksums, or nowhere, and one run clears them all.
  const unseen = units.filter((unit) => ![...visibleAt.values()].some((visible) => visible.has(unit)));
  if (unseen.length < units.length && inDoubt().length > 0) await test([unseen]);
  await test(halvings(inDoubt()));
  await test(inDoubt().map((unit) => [unit]));

  const structural = new Set<Unit>();
  const targets: Target[] = [];
  const taken = new Set<string>();
  for (const [position, left] of suspects) {
    const field = survey.at(position) as OutputField;
    const other = allVaried.at(position);
    if (!other) for (const unit of left) structural.add(unit);
    else if (left.size > 0)
      targets.push({
        position,
        id: stableId(field, other, taken),
        field,
        units: [...left],
        visible: visibleAt.get(position) as Map<Unit, string>,
      });
  }
  return { targets, structural };
}

/** Pools that tell any one unit from all others, where that takes fewer runs than trying each by itself. */
function halvings(units: Unit[]): Unit[][] {
  const bits = Math.ceil(Math.log2(units.length));
  if (!(units.length > 3 * bits + 2)) return [];
  return Array.from({ length: 2 * bits }, (_, pool) =>
    units.filter((_unit, index) => ((index >> (pool >> 1)) & 1) === pool % 2),
  );
}

/** An annotation or label that only tells when something else has changed. */
export function isChecksum({ path, value }: OutputField): boolean {
  const isMetadata = path.at(-2) === 'annotations' || path.at(-2) === 'labels';
  return (
    isMetadata &&
    /^(sha\d+[:-])?[\da-f]+$/.test(value) &&
    (value.length >= 32 || /checksum|hash|sha|digest|sum$/i.test(String(path.at(-1))))
  );
}

function visibleIn(text: string, units: readonly Unit[]): Map<Unit, string> {
  const isAlone = (trace: string): boolean => layersOf(text).some((layer) => layer.trim() === trace);
  const spots = units.flatMap((unit) => {
    const trace = tracesOf(unit).find((each) => (isTelling(each) ? findValue(text, each) : isAlone(each)));
    return trace ? [{ unit, trace }] : [];
  });
  const contextOf = (trace: string): string => {
    const { layer, index } = findValue(text, trace) ?? { layer: '', index: 0 };
    const end = layer.indexOf('\n', index + trace.length);
    const line = layer.slice(layer.lastIndexOf('\n', index) + 1, end < 0 ? undefined : end);
    const [before = '', after = ''] = spots
      .reduce((rest, spot) => (spot.trace === trace ? rest : rest.replaceAll(spot.trace, '\0')), line)
      .split(trace);
    return `${before.split('\0').at(-1)?.trimStart().slice(-CONTEXT_LENGTH)}\0${after.split('\0')[0]?.trimEnd().slice(0, CONTEXT_LENGTH)}`;
  };
  return new Map(spots.map(({ unit, trace }) => [unit, contextOf(trace)]));
}

/** The field's id, with a star for each random part of its object's name or its path. */
function stableId(field: OutputField, other: OutputField, taken: Set<string>): string {
  const mask = (text: string, varied: string): string => {
    const others = varied.split(/([^a-zA-Z\d]+)/);
    return text === varied
      ? text
      : text
          .split(/([^a-zA-Z\d]+)/)
          .map((piece, index) => (piece === others[index] ? piece : '*'))
          .join('');
  };
  const name = mask(field.owner.name, other.owner.name);
  const key = mask(field.key, other.key);
  let id = fieldId({ owner: { ...field.owner, name }, key });
  for (let copy = 2; taken.has(id); copy++) id = fieldId({ owner: { ...field.owner, name: `${name}~${copy}` }, key });
  taken.add(id);
  return id;
}
