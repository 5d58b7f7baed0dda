import type { Call } from '../calls.ts';
import type { Nature } from '../template/functions.ts';

/** Calls that are kept together as one draw: a single call, or a loop that builds a key a character at a time. */
export interface Unit {
  calls: Call[];
  first: Call;
  nature: Nature;
}

const SHORTEST_TELLING_VALUE = 8;
const SHORTEST_SERIES = 8;

export function unitsOf(calls: readonly Call[]): Unit[] {
  const series: Call[][] = [];
  for (const call of calls) {
    const last = series.at(-1);
    if (last && continues(last[0] as Call, call)) last.push(call);
    else series.push([call]);
  }
  return series
    .flatMap((group) => (group.length >= SHORTEST_SERIES ? [group] : group.map((call) => [call])))
    .map((group) => ({ calls: group, first: group[0] as Call, nature: (group[0] as Call).nature }));
}

function continues(start: Call, call: Call): boolean {
  const isPiece = call.nature === 'number' || (call.nature === 'text' && !isTelling(String(call.value)));
  return isPiece && call.site === start.site && call.epoch === start.epoch && call.entry === start.entry;
}

/** Whether `text` is too long to turn up by chance. */
export function isTelling(text: string): boolean {
  return text.length >= SHORTEST_TELLING_VALUE;
}

/** The texts by which a unit's value can be recognised in the output. */
export function tracesOf({ calls, first: { value, site } }: Unit): string[] {
  if (calls.length > 1) return [];
  // The start of a PEM is the same for all, and its lines get indented.
  const middleLine = (pem: string): string => pem.split('\n').at(-4) ?? pem;
  if (typeof value === 'object') return [value.Cert, middleLine(value.Cert), value.Key, middleLine(value.Key)];
  const text = String(value);
  if (site.name === 'genPrivateKey')
    return [
      text,
      text
        .split('\n')
        .filter((line) => !line.startsWith('-'))
        .at(-2) ?? text,
    ];
  return site.name === 'htpasswd' ? [text.slice(-31)] : [text].filter(Boolean);
}
