// A mark stands for what was read: a keyed fingerprint, or one of the words below. Renders and `watch` must agree on it.
import { createHmac } from 'node:crypto';
import { stateKey } from '../../access/state/keys.ts';
import type { StateStore } from '../../access/state/store.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { isMap, listAt, mapAt, type Value, type ValueMap } from '../../lib/yaml/value.ts';
import type { Absent, StoredSecret } from '../../stores/store.ts';
import type { Content } from '../../syntax/references/reference.ts';
import { selectKey } from '../../syntax/references/select.ts';
import type { SecretSubject } from './format.ts';

export const ABSENT = 'absent';
/** The first read met an outage or a denial. */
export const FAILED = 'failed';
/** For what is never compared. */
export const UNMARKED = '-';

export class Marks {
  constructor(private readonly key: Buffer) {}

  static async open(state: StateStore): Promise<Marks> {
    return new Marks(await stateKey(state, 'fingerprints'));
  }

  /** The order of a map's keys does not count. */
  of(...contents: Content[]): string {
    const hmac = createHmac('sha256', this.key);
    const add = (content: Content): void => {
      if (Buffer.isBuffer(content) || typeof content === 'string') {
        hmac.update(`${Buffer.byteLength(content)}:`).update(content);
      } else if (typeof content !== 'object' || content === null) {
        hmac.update(`=${content};`);
      } else {
        const entries: [string, Content][] = Object.entries(content);
        hmac.update(`${Array.isArray(content) ? '[' : '{'}${entries.length};`);
        for (const part of entries.sort(([a], [b]) => (a < b ? -1 : 1)).flat()) add(part);
      }
    };
    for (const content of contents) add(content);
    return hmac.digest('base64url').slice(0, 22);
  }

  /** Covers only the subject's key. Its place is part of it, so that equal values in two places do not show. */
  ofSecret({ path, key }: SecretSubject, answer: StoredSecret | Absent): string {
    if ('absent' in answer) return ABSENT;
    try {
      const selected = selectKey(answer.content, key);
      return selected instanceof PurserError ? ABSENT : this.of(path, key.join('/'), selected);
    } catch (error) {
      // Text on the way to the key does not parse, and any change may be the cure.
      if (error instanceof PurserError) return this.of(path, answer.content);
      throw error;
    }
  }

  ofLookup(name: string, answer: ValueMap | undefined): string {
    if (!answer) return ABSENT;
    return this.of(name === '' ? listAt(answer, 'items').map(withoutBookkeeping) : withoutBookkeeping(answer));
  }
}

function withoutBookkeeping(object: Value): Value {
  const { resourceVersion, managedFields, ...metadata } = mapAt(object, 'metadata');
  return isMap(object) ? { ...object, metadata } : object;
}
