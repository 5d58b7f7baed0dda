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

/** `output` is all that the chart wrote, decoded. Values that stand there as they are, such as a PIN for each replica, are no series. */
export function unitsOf(calls: readonly Call[], output: string): Unit[] {
  const series: Call[][] = [];
  for (const call of calls) {
    const last = series.at(-1);
    if (last && continues(last[0] as Call, call)) last.push(call);
    else series.push([call]);
  }
  const isWritten = ({ value }: Call): boolean => String(value).length >= 4 && output.includes(String(value));
  return series
    .flatMap((group) =>
      group.length >= SHORTEST_SERIES && !group.every(isWritten) ? [group] : group.map((call) => [call]),
    )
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
