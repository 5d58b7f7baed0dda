// Tells a value that the user has supplied from a chart's own default. The first beats a guard, and the second does not.
import { once } from '../../../lib/memo.ts';
import { holdsMarker } from '../../../syntax/references/markers.ts';
import { type ChartFile, isTemplate } from '../chart.ts';
import { layersOf, writingsOf } from '../text/spans.ts';

export interface SuppliedValue {
  /** Its path in the values. */
  name: string;
  text: string;
  /** It came from a store. */
  isSecret?: boolean;
}

const NAMES_A_SECRET = /(pass(word|wd|phrase)?|pwd?|secret|token|key|salt|credentials?)s?\W*\d*\W*$/i;
const SHORTEST_PART = 4;

export class SuppliedValues {
  readonly #whole = once(() => new Set(this.values().flatMap(({ text }) => writingsOf(text))));
  readonly #secrets = once(() =>
    this.values()
      .filter(({ name, text, isSecret }) => (isSecret || NAMES_A_SECRET.test(name)) && text.length >= SHORTEST_PART)
      .flatMap(({ text }) => writingsOf(text)),
  );

  constructor(
    private readonly values: () => SuppliedValue[],
    private readonly chart: readonly ChartFile[],
  ) {}

  /** A text that the chart has as a default may be equal to a supplied value by chance, as `postgres` or `admin` are. */
  #isDefault(text: string): boolean {
    const isOwn = (file: ChartFile): boolean =>
      isTemplate(file)
        ? file.content.includes(`"${text}"`)
        : file.name === 'values.yaml' &&
          [`: ${text}\n`, `: ${text} `, `"${text}"`, `'${text}'`].some((form) => file.content.includes(form));
    return this.chart.some(isOwn) && !this.values().some((value) => value.isSecret && value.text === text);
  }

  /** Whether `text` is one of the values, or a reference that is yet to be resolved. */
  readonly isWhole = (text: string): boolean =>
    text !== '' && (holdsMarker(text) || layersOf(text).some((layer) => this.#whole().has(layer)));

  /**
   * Whether the rendered `text` is to replace `live`: it is a supplied value, or holds a supplied password that `live`
   * does not. With the value `password: new1`, `pg://app:new1@db` beats `pg://app:old1@db`.
   */
  beats(text: string, live: string): boolean {
    const holds = (each: string, part: string): boolean => layersOf(each).some((layer) => layer.includes(part));
    if (!holdsMarker(text) && this.#isDefault(text)) return false;
    return this.isWhole(text) || this.#secrets().some((secret) => holds(text, secret) && !holds(live, secret));
  }
}
