// Follows one run of a rewritten chart, and answers its questions.
import { PurserError } from '../../lib/errors/error.ts';
import { encodeBase64 } from '../../lib/yaml/text.ts';
import { listAt, textAt, type Value, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import type { ChartFile } from './chart.ts';
import type { Answer, Call, Oracle, Question } from './keep/draws.ts';
import type { PlacedSite, RewrittenChart } from './template/chart.ts';
import { natureOf } from './template/functions.ts';

/** Each call is a request from Helm, and a first render makes it several times. */
const MAX_CALLS = 5000;
const MAX_VALUE_LENGTH = 256 * 1024;

export class CallTracker {
  readonly calls: Call[] = [];
  readonly sorted = new Set<PlacedSite>();
  #frames: { site: PlacedSite; scope: string; entries: string[] }[] = [];
  #epoch = 0;
  #openMiss: Question | undefined;
  readonly #counts = new Map<string, number>();

  constructor(
    private readonly chart: RewrittenChart,
    private readonly oracle: Oracle,
    /** The time of the render. */
    private readonly now: string,
    /** The revision that the values of a `fresh` template follow; undefined for any other. */
    private readonly revisionOf: (file: ChartFile | undefined) => string | undefined,
  ) {}

  /** The chart itself can send these too, so nothing is taken on trust. */
  async answer(message: Value | undefined): Promise<ValueMap> {
    const site = this.chart.sites.get(textAt(message, 'site') ?? '');
    const miss = this.#openMiss;
    this.#openMiss = undefined;
    const op = textAt(message, 'op');
    if (!site || (op === 'report') !== (miss?.origin.site === site.id)) throw misuse();
    if (op === 'report') return this.#report(miss as Question, checked(miss as Question, valueAt(message, 'value')));
    if (op === 'sort') {
      this.sorted.add(site);
      return {};
    }

    const [scope = '', ...entries] = (textAt(message, 'where') ?? '').split(' ');
    this.#returnTo(site);
    this.#frames.push({ site, scope, entries });
    if (op === 'draw') return this.#draw(site, message);
    this.#epoch++;
    if (op !== 'rewrite') return {};

    const text = Buffer.from(textAt(message, 'text') ?? '', 'base64');
    return { value: encodeBase64(this.chart.rewriteString(text)) };
  }

  /** Includes report only their start. A message from a template on the stack means that all above it have ended. */
  #returnTo(site: PlacedSite): void {
    const isSameTemplate = (other: PlacedSite): boolean =>
      (site.definition ?? site.id.split('.')[0]) === (other.definition ?? other.id.split('.')[0]);
    const depth =
      site.file && site.definition === undefined
        ? 0
        : this.#frames.findLastIndex((frame) => isSameTemplate(frame.site));
    if (depth >= 0) this.#frames.length = depth;
  }

  async #draw(site: PlacedSite, message: Value | undefined): Promise<ValueMap> {
    if (this.calls.length >= MAX_CALLS) {
      throw new PurserError(
        'limit',
        `the chart draws more than ${MAX_CALLS} values`,
        'Set the option stable to false, or supply the values.',
      );
    }
    const frames = [...this.#frames];
    this.#frames.pop();
    const scope = frames.find((frame) => frame.scope)?.scope ?? '';
    const entries = frames.flatMap((frame) => frame.entries).map((both) => both.split(':'));
    const [entry = '', entryContent = ''] = [0, 1].map((part) => entries.map((each) => each[part] ?? '').join(''));
    const sites = frames.map((frame) => frame.site);
    const file = sites[0]?.file;

    const call: Question = {
      key: this.#numbered(scope, entry, ...sites.map(({ id }) => id)),
      lastingName: this.#numbered(scope, entry, file?.name ?? '', ...sites.map(({ source }) => source)),
      madeBy: site.name,
      nature: natureOf(site.name),
      parameters: textAt(message, 'parameters') ?? '',
      args: listAt(message, 'args'),
      origin: {
        site: site.id,
        chain: sites.slice(0, -1).map(({ id }) => id),
        source: sites.map(({ source }) => source).join('\n'),
        templates: [...new Set(sites.map(({ template }) => template))],
        scope,
        isInLoop: entries.length > 0,
        entry,
        entryContent,
        entryNames: entries.flatMap(([, , name]) =>
          name ? Buffer.from(name, 'base64').toString().replace(/^"|"$/g, '') : [],
        ),
        epoch: this.#epoch,
        revision: this.revisionOf(file),
      },
    };
    const fresh = call.nature === 'time' ? this.now : valueAt(message, 'fresh');
    if (fresh !== undefined) call.fresh = checked(call, fresh);
    const value = await this.oracle.recall(call);
    if (value !== undefined) return this.#settle({ ...call, value });
    if (call.fresh !== undefined) return this.#report(call, call.fresh);
    this.#openMiss = call;
    return {};
  }

  /** `parts`, and how often they have come before. */
  #numbered(...parts: string[]): string {
    const name = parts.join('\n');
    const count = this.#counts.get(name) ?? 0;
    this.#counts.set(name, count + 1);
    return `${name}\n${count}`;
  }

  #report(question: Question, value: Answer): ValueMap {
    const call = { ...question, fresh: value, value };
    this.oracle.remember?.(call);
    return this.#settle(call);
  }

  #settle(call: Call): ValueMap {
    this.calls.push(call);
    return { value: call.value };
  }
}

/** A value that Helm says it has made. */
function checked({ nature, madeBy }: Question, value: Value | undefined): Answer {
  const [Cert, Key] = [textAt(value, 'Cert'), textAt(value, 'Key')];
  const made = nature === 'certificate' ? Cert && Key && { Cert, Key } : value;
  const isValid = nature === 'certificate' ? Boolean(made) : typeof made === 'string';
  if (!isValid || (nature === 'number' && !/^-?\d+$/.test(String(made)))) throw misuse();
  if (JSON.stringify(made).length <= MAX_VALUE_LENGTH) return made as Answer;
  throw new PurserError(
    'limit',
    `${madeBy} makes a value larger than ${MAX_VALUE_LENGTH / 1024} KiB`,
    'Supply the value instead.',
  );
}

function misuse(): PurserError {
  return new PurserError(
    'input',
    'the chart looks up purser/v1, which is reserved',
    'Remove that lookup from the chart.',
  );
}
