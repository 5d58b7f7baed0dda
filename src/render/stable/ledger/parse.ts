import { stateError } from '../../../access/state/store.ts';
import { parseJson } from '../../../lib/yaml/json.ts';
import { valueAt } from '../../../lib/yaml/value.ts';
import { FORMAT, type Ledger, ledger } from './format.ts';
import { fromFormat1 } from './format-1.ts';
import { idsBehind } from './slots.ts';

/** Refuses a damaged ledger and one from a newer release, so that neither is ever overwritten. */
export function parseLedger(stored: string, where: string): Ledger {
  const json = parseJson(stored);
  const format = valueAt(json, 'format');
  if (typeof format === 'number' && format > FORMAT) {
    throw stateError(`the ledger has format ${format}, which is newer than this Purser reads`, 'Upgrade Purser.').at(
      where,
    );
  }
  const current = format === 1 ? fromFormat1(json) : json;
  if (ledger.safeParse(current).success && isWhole(current as Ledger)) return current as Ledger;
  const next =
    'Restore it: purser state import --force. Or remove it with purser state delete, and live values are adopted again.';
  throw stateError('the ledger is damaged', next).at(where);
}

function isWhole({ values, fields }: Ledger): boolean {
  return Object.values(fields).every(({ slots }) =>
    slots.every((each) => idsBehind(each).every((id) => Object.hasOwn(values, id))),
  );
}
