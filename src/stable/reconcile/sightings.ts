// Which draws can be read in a field, and what stands around each.
import { encodeBase64 } from '../../yaml/text.ts';
import type { Call } from '../calls.ts';
import { findValue, layersOf } from '../recover.ts';
import { isTelling, type Unit } from './units.ts';

/** Text that ends at the next value or at the end of the line. */
export interface Sighting {
  /** What was found. */
  trace: string;
  /** Turns another value of the unit into what would be found. */
  form: (value: string) => string;
  before: string;
  after: string;
  /** The lines above, nearest first, up to the last one that holds a value. */
  above: string[];
}

const FORMS: Sighting['form'][] = [(value) => value, (value) => value.toLowerCase(), (value) => value.toUpperCase()];
const CONTEXT_LENGTH = 80;
const LINES_ABOVE = 4;
const SHORTEST_TRACE = 3;

/** `varied` is the field, and the value of each call, in a run in which every draw was different. */
export function sightingsIn(
  text: string,
  units: readonly Unit[],
  varied: { text: string; calls: ReadonlyMap<string, Call> },
): Map<Unit, Sighting> {
  const layers = layersOf(text);
  const holds = (haystack: string[], trace: string): boolean =>
    haystack.some((layer) => layer.includes(trace) || (isTelling(trace) && layer.includes(encodeBase64(trace))));
  const variedLayers = layersOf(varied.text);

  const spots = units.flatMap((unit) => {
    const other = String(varied.calls.get(unit.first.key)?.value);
    // A short value can be there by chance. It counts only if its other value takes its place.
    const isThere = (trace: string, form: Sighting['form']): boolean =>
      holds(layers, trace) &&
      (isTelling(trace) ||
        ((trace.length >= SHORTEST_TRACE || layers.includes(trace)) &&
          holds(variedLayers, form(other)) &&
          !holds(variedLayers, trace)));
    const forms = unit.nature === 'text' || unit.nature === 'shuffle' ? FORMS : FORMS.slice(0, 1);
    const found = forms.flatMap((form) => tracesOf(unit).map((trace) => ({ unit, form, trace: form(trace) })));
    return found.find(({ trace, form }) => isThere(trace, form)) ?? [];
  });

  const masked = (part: string): string => spots.reduce((rest, { trace }) => rest.replaceAll(trace, '\0'), part);
  const around = (trace: string): Pick<Sighting, 'before' | 'after' | 'above'> => {
    const { layer, index } = findValue(text, trace) ?? { layer: '', index: 0 };
    const length = layer.startsWith(trace, index) ? trace.length : encodeBase64(trace).length;
    const lines = masked(
      layer
        .slice(0, index)
        .split('\n')
        .slice(-1 - LINES_ABOVE)
        .join('\n'),
    )
      .split('\n')
      .reverse();
    const [before = '', ...above] = lines.map((line) => line.trimStart());
    const after = masked(
      layer
        .slice(index + length)
        .split('\n', 1)
        .join(),
    );
    return {
      before: before.slice(before.lastIndexOf('\0') + 1).slice(-CONTEXT_LENGTH),
      after: after.split('\0', 1).join().trimEnd().slice(0, CONTEXT_LENGTH),
      above: above.slice(
        0,
        [...above, '\0'].findIndex((line) => line.includes('\0')),
      ),
    };
  };
  // Of two equal values, looking cannot tell which one is in the field.
  const unique = spots.filter((spot) => spots.every((each) => each === spot || each.trace !== spot.trace));
  return new Map(unique.map(({ unit, trace, form }) => [unit, { trace, form, ...around(trace) }]));
}

/** The texts by which a unit's value can be recognised. */
function tracesOf({ calls, first: { value, site } }: Unit): string[] {
  if (calls.length > 1) return [];
  // The start of a PEM is the same for all, and its lines get indented.
  const telltaleLine = (pem: string): string =>
    pem
      .split('\n')
      .filter((line) => /^[^-]/.test(line))
      .at(-2) ?? pem;
  if (typeof value === 'object') return [value.Cert, telltaleLine(value.Cert), value.Key, telltaleLine(value.Key)];
  if (site.name === 'genPrivateKey') return [value, value.trim(), telltaleLine(value)];
  return site.name === 'htpasswd' ? [value.slice(-31)] : [value].filter(Boolean);
}
