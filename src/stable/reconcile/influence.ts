// Finds where each draw lands. Charts hash, shuffle and splice their draws, so a search of the output is not enough:
// the chart is run again with some draws changed, and a field that stays the same depends on none of those.
import { fieldId, type OutputField } from '../fields.ts';
import type { Output, Position } from '../output.ts';
import { layersOf } from '../recover.ts';
import type { Run } from '../runner.ts';
import { followsInput, isPassword } from '../template/functions.ts';
import { narrow, type Suspects } from './search.ts';
import { type Sighting, sightingsIn } from './sightings.ts';
import type { Unit } from './units.ts';

/** A field that depends on draws. */
export interface Target {
  position: Position;
  /** Its name in the ledger. */
  id: string;
  field: OutputField;
  units: Unit[];
  /** The units whose value can be read in it, each with the text around it. */
  visible: Map<Unit, Sighting>;
  /** The field is one generated value and nothing else. */
  isBare: boolean;
}

export interface Influence {
  targets: Target[];
  /** Units that decide which fields there are. They have no field to be known by. */
  structural: Set<Unit>;
}

export async function traceInfluence(
  survey: Output,
  units: readonly Unit[],
  probe: (varied: readonly Unit[]) => Promise<Run>,
): Promise<Influence> {
  const { output: allVaried, calls } = await probe(units);
  const variedCalls = new Map(calls.map((call) => [call.key, call]));
  const fields = new Map<Position, Suspects & Pick<Target, 'field' | 'visible'>>();
  for (const position of survey.changedIn(allVaried)) {
    const field = survey.at(position) as OutputField;
    const visible = sightingsIn(field.value, units, { text: allVaried.at(position)?.value ?? '', calls: variedCalls });
    if (visible.size === 0 && isChecksum(field)) continue;
    fields.set(position, { field, visible, possible: new Set(units), certain: new Set(visible.keys()) });
  }
  await narrow(fields, units, { survey, allVaried, probe: async (pool) => (await probe(pool)).output });

  const structural = new Set<Unit>();
  const targets: Target[] = [];
  const taken = new Set<string>();
  for (const [position, { field, visible, possible }] of fields) {
    const other = allVaried.at(position);
    if (!other) for (const unit of possible) structural.add(unit);
    if (!other || possible.size === 0) continue;
    const isBare =
      visible.size > 0 ? isOneValue(field.value, visible) : isOneToken(field.value, other.value, [...possible]);
    targets.push({ position, id: stableId(field, other, taken), field, units: [...possible], visible, isBare });
  }
  return { targets, structural };
}

/** The passwords that the field must go on holding. Behind a hash, a certificate or a shuffle there is no other to keep. */
export function passwordsIn({ units, visible }: Target): Unit[] {
  const hasCover = units.some((unit) => followsInput(unit.nature) && (visible.has(unit) || !isPassword(unit.nature)));
  return units.filter((unit) => isPassword(unit.nature) && (visible.has(unit) || !hasCover));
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

function isOneValue(text: string, visible: Target['visible']): boolean {
  const layers = layersOf(text).map((layer) => layer.trim());
  return [...visible].some(([{ nature }, { trace }]) => isPassword(nature) && layers.includes(trace.trim()));
}

/** Whether a value that was hashed or spliced from passwords is all of the field, but for a label such as `sha256:`. */
function isOneToken(text: string, varied: string, units: readonly Unit[]): boolean {
  const label = text.slice(
    0,
    Math.max(
      0,
      [...text].findIndex((character, index) => character !== varied[index]),
    ),
  );
  const natures = units.map(({ nature }) => nature).filter((nature) => nature !== 'time');
  const hasFixedEnd = text.length > 8 && varied.endsWith(text.replace(/(?<!=)=+$/, '').slice(-4));
  return (
    natures.length > 0 &&
    natures.every(isPassword) &&
    !/\s/.test(text) &&
    /^[\w{}$:+/-]{0,16}$/.test(label) &&
    !label.includes('//') &&
    !hasFixedEnd
  );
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
