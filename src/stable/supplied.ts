// Tells a value that the user has supplied from a chart's own default. The first beats a guard, and the second does not.
import { once } from '../async/memo.ts';
import { holdsMarker } from '../references/markers.ts';
import { layersOf, writingsOf } from './keep/spans.ts';

export interface SuppliedValue {
  /** Its path in the values. */
  name: string;
  text: string;
}

const NAMES_A_SECRET = /(pass(word|wd|phrase)?|pwd?|secret|token|key|salt|credentials?)s?\W*\d*\W*$/i;
const SHORTEST_PART = 4;

export class Supplied {
  readonly #whole = once(() => new Set(this.values().flatMap(({ text }) => writingsOf(text))));
  readonly #secrets = once(() =>
    this.values()
      .filter(({ name, text }) => NAMES_A_SECRET.test(name) && text.length >= SHORTEST_PART)
      .flatMap(({ text }) => [...writingsOf(text), encodeURIComponent(text)]),
  );

  constructor(private readonly values: () => SuppliedValue[]) {}

  /** Whether `text` is one of the values, or a reference that is yet to be resolved. */
  readonly isWhole = (text: string): boolean =>
    text !== '' && (holdsMarker(text) || layersOf(text).some((layer) => this.#whole().has(layer)));

  /** Whether `text` is a supplied value, or holds a supplied password that `live` does not. */
  beats(text: string, live: string): boolean {
    const holds = (each: string, part: string): boolean => layersOf(each).some((layer) => layer.includes(part));
    return this.isWhole(text) || this.#secrets().some((secret) => holds(text, secret) && !holds(live, secret));
  }
}
