// Finds where each draw lands. Charts hash, shuffle and splice their draws, so a search of the output is not enough:
// the chart is run again with some draws changed, and a field that stays the same depends on none of those.
import { encodeBase64 } from '../../yaml/text.ts';
import { fieldId, type OutputField } from '../fields.ts';
import type { Output, Position } from '../output.ts';
import { findValue, layersOf } from '../recover.ts';
import { narrow, type Probe, type Suspects } from './search.ts';
import { isTelling, tracesOf, type Unit } from './units.ts';

/** A field that depends on draws. */
export interface Target {
  position: Position;
  /** Its name in the ledger. */
  id: string;
  field: OutputField;
  units: Unit[];
  /** The units whose value can be read in it, each with the text around it. */
  visible: Map<Unit, Surroundings>;
}

/** The text beside a value, up to the next value or the end of the line, and the line above if that holds none. */
export interface Surroundings {
  before: string;
  after: string;
  above: string;
}

export interface Influence {
  targets: Target[];
  /** Units that decide which fields there are. They have no field to be known by. */
  structural: Set<Unit>;
}

const CONTEXT_LENGTH = 80;

export async function traceInfluence(survey: Output, units: readonly Unit[], probe: Probe): Promise<Influence> {
  const allVaried = await probe(units);
  const fields = new Map<Position, Suspects & Pick<Target, 'field' | 'visible'>>();
  for (const position of survey.changedIn(allVaried)) {
    const field = survey.at(position) as OutputField;
    const visible = visibleIn(field.value, units);
    if (visible.size === 0 && isChecksum(field)) continue;
    fields.set(position, { field, visible, possible: new Set(units), certain: new Set(visible.keys()) });
  }
  await narrow(fields, units, { survey, allVaried, probe });

  const structural = new Set<Unit>();
  const targets: Target[] = [];
  const taken = new Set<string>();
  for (const [position, { field, visible, possible }] of fields) {
    const other = allVaried.at(position);
    if (!other) for (const unit of possible) structural.add(unit);
    else if (possible.size > 0)
      targets.push({ position, id: stableId(field, other, taken), field, units: [...possible], visible });
  }
  return { targets, structural };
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

function visibleIn(text: string, units: readonly Unit[]): Map<Unit, Surroundings> {
  const layers = layersOf(text);
  const isVisible = (trace: string): boolean =>
    isTelling(trace) ? findValue(text, trace) !== undefined : layers.some((layer) => layer.trim() === trace);
  const spots = units.flatMap((unit) =>
    tracesOf(unit)
      .filter(isVisible)
      .slice(0, 1)
      .map((trace) => ({ unit, trace })),
  );
  // Short values can be equal by chance, and then the one in the field cannot be told by looking.
  const telling = spots.filter((spot) => units.every((unit) => unit === spot.unit || tracesOf(unit)[0] !== spot.trace));

  const surroundingsOf = (trace: string): Surroundings => {
    const { layer, index } = findValue(text, trace) ?? { layer: '', index: 0 };
    const length = layer.startsWith(trace, index) ? trace.length : encodeBase64(trace).length;
    const masked = (part: string): string => spots.reduce((rest, spot) => rest.replaceAll(spot.trace, '\0'), part);
    const [before = '', above = ''] = masked(layer.slice(0, index).split('\n').slice(-2).join('\n'))
      .split('\n')
      .reverse();
    const after = masked(
      layer
        .slice(index + length)
        .split('\n', 1)
        .join(),
    );
    return {
      before: before
        .slice(before.lastIndexOf('\0') + 1)
        .trimStart()
        .slice(-CONTEXT_LENGTH),
      after: after.split('\0', 1).join().trimEnd().slice(0, CONTEXT_LENGTH),
      above: above.includes('\0') ? '' : above.trim(),
    };
  };
  return new Map(telling.map(({ unit, trace }) => [unit, surroundingsOf(trace)]));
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
