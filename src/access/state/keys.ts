import { randomBytes } from 'node:crypto';
import { parseJson } from '../../lib/yaml/json.ts';
import { textAt, valueAt } from '../../lib/yaml/value.ts';
import { type RecordKey, type StateStore, stateError } from './store.ts';

const FORMAT = 1;
const KEY_BYTES = 32;

/** The installation's random key for one purpose. Whoever needs it first makes it, and all others then get that one. */
export async function stateKey(state: StateStore, purpose: string): Promise<Buffer> {
  const owner = { project: 'purser', application: purpose };
  const name: RecordKey = { kind: 'key', ...owner };
  for (;;) {
    const stored = await state.get(name);
    if (stored) {
      const json = parseJson(stored.text);
      const key = Buffer.from(textAt(json, 'key') ?? '', 'base64');
      if (valueAt(json, 'format') === FORMAT && key.length === KEY_BYTES) return key;
      const next = 'Upgrade Purser, or remove the key so that a new one is made.';
      throw stateError(`the key for ${purpose} is damaged, or from a newer release`, next).at(state.describe(name));
    }
    const key = randomBytes(KEY_BYTES);
    const text = JSON.stringify({ format: FORMAT, ...owner, key: key.toString('base64') });
    if (await state.compareAndSwap(name, undefined, text)) return key;
  }
}
