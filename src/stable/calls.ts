// Follows one run of a rewritten chart, and answers its questions.
import { PurserError } from '../errors/error.ts';
import { encodeBase64 } from '../yaml/text.ts';
import { listAt, textAt, type Value, type ValueMap, valueAt } from '../yaml/value.ts';
import type { ChartFile } from './chart.ts';
import type { Result } from './ledger/format.ts';
import type { PlacedSite, RewrittenChart } from './template/chart.ts';
import { type Nature, natureOf } from './template/functions.ts';

export type Drawn = Result['value'];

/** One call of an impure function. All but `site`, `args` and `value` are known only in a traced run. */
export interface Call {
  site: PlacedSite;
  nature: Nature;
  /** A hash of the arguments. */
  args: string;
  /** For `randInt`, its arguments. */
  bounds: string[];
  /** The includes that led here, outermost first. */
  chain: PlacedSite[];
  /** The template file that it all started from. */
  file: ChartFile | undefined;
  /** The chart that is running. It differs between two aliases of one subchart. */
  scope: string;
  /** Names the entries of the loops around the call. */
  entry: string;
  /** All that those entries hold, for when their names do not tell them apart. */
  entryContent: string;
  /** The same for this call in every run of this chart, also when a guard has skipped others. */
  key: string;
  /** Like `key`, but it also outlasts changes to other parts of the chart. */
  lastingName: string;
  /** Counts the includes so far, so that two calls with none between them can be told. */
  epoch: number;
  value: Drawn;
}

export type Question = Omit<Call, 'value'>;

export interface Oracle {
  /** The value for a call, or undefined to have Helm make one. */
  recall(call: Question): Drawn | undefined;
  /** Takes the value that Helm made. */
  remember(call: Question, value: Drawn): void;
}

const MAX_CALLS = 50_000;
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
  ) {}

  /** The chart itself can send these too, so nothing is taken on trust. */
  answer(message: Value | undefined): ValueMap {
    const site = this.chart.sites.get(textAt(message, 'site') ?? '');
    const miss = this.#openMiss;
    this.#openMiss = undefined;
    const op = textAt(message, 'op');
    if (!site || (op === 'report') !== (miss?.site === site)) throw misuse();
    if (op === 'report') return this.#report(miss as Question, valueAt(message, 'value'));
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

  #draw(site: PlacedSite, message: Value | undefined): ValueMap {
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
    const [entry = '', entryContent = ''] = [0, 1].map((part) => entries.map((each) => each[part]).join(''));
    const sites = frames.map((frame) => frame.site);
    const file = sites[0]?.file;
    const key = this.#numbered(scope, entry, ...sites.map(({ id }) => id));
    const lastingName = this.#numbered(scope, entry, file?.name ?? '', ...sites.map(({ source }) => source));

    const call = {
      site,
      nature: natureOf(site.name),
      args: textAt(message, 'args') ?? '',
      bounds: listAt(message, 'bounds')
        .map(String)
        .filter((bound) => /^-?\d+$/.test(bound)),
      entryContent,
      chain: sites.slice(0, -1),
      file,
      scope,
      entry,
      key,
      lastingName,
      epoch: this.#epoch,
    };
    const value = this.oracle.recall(call);
    if (value !== undefined) return this.#settle(call, value);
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

  #report(call: Question, value: Value | undefined): ValueMap {
    const [Cert, Key] = [textAt(value, 'Cert'), textAt(value, 'Key')];
    const drawn = call.nature === 'certificate' ? Cert && Key && { Cert, Key } : value;
    const isValid = call.nature === 'certificate' ? Boolean(drawn) : typeof drawn === 'string';
    if (!isValid || (call.nature === 'number' && !/^-?\d+$/.test(String(drawn)))) throw misuse();
    if (JSON.stringify(drawn).length > MAX_VALUE_LENGTH) {
      throw new PurserError(
        'limit',
        `${call.site.name} makes a value larger than ${MAX_VALUE_LENGTH / 1024} KiB`,
        'Supply the value instead.',
      );
    }
    this.oracle.remember(call, drawn as Drawn);
    return this.#settle(call, drawn as Drawn);
  }

  #settle(call: Question, value: Drawn): ValueMap {
    this.calls.push({ ...call, value });
    return { value };
  }
}

function misuse(): PurserError {
  return new PurserError(
    'input',
    'the chart looks up purser/v1, which is reserved',
    'Remove that lookup from the chart.',
  );
}
