import { PurserError } from '../../lib/errors/error.ts';
import { once } from '../../lib/memo.ts';
import { encodeBase64 } from '../../lib/yaml/text.ts';
import { listAt, textAt, type Value, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import type { ChartFile } from './chart.ts';
import type { Answer, Answerer, GeneratorCall, PendingCall, SourceRun } from './draws.ts';
import { Lookups, type OwnObjectsView, type VisibleCluster } from './lookups.ts';
import { Output } from './output.ts';
import { type Backend, type Capabilities, type LookupServer, routes } from './server/routes.ts';
import { type Extent, type PlacedSite, RewrittenChart } from './template/chart.ts';
import { natureOf } from './template/functions.ts';

export type HelmRun = (server?: string) => Promise<{ output: string } | { complaint: string }>;

/** What stable rendering needs of Helm. The chart, its values and its flags are already chosen. */
export interface Helm {
  files: readonly ChartFile[];
  namespace: string;
  prepare(changes: ReadonlyMap<string, Buffer>): Promise<HelmRun>;
  capabilities(): Promise<Capabilities>;
}

export interface ChartRun extends SourceRun {
  /** As Helm printed it. */
  text: string;
  /** The places where a map's order had to be fixed. */
  sorted: PlacedSite[];
  lookups: Lookups;
}

/** Helm refused the chart. Its words may hold secrets and show the rewriting, so they are not for the user. */
export class Complaint extends Error {
  constructor(
    readonly text: string,
    readonly lookups: Lookups,
  ) {
    super('Helm failed');
  }
}

/** The run, or undefined if Helm refused it. */
export function unlessRefused(run: Promise<ChartRun>): Promise<ChartRun | undefined> {
  return run.catch((error) => (error instanceof Complaint ? undefined : Promise.reject(error)));
}

/** Runs one rewriting of a chart, as often as is needed. */
export class Runner {
  readonly chart: RewrittenChart;
  readonly #prepared = once(() => this.helm.prepare(this.chart.changes));
  readonly #now = new Date().toISOString();

  constructor(
    readonly helm: Helm,
    private readonly extent: Extent,
    private readonly destination: VisibleCluster,
    private readonly server: () => Promise<LookupServer>,
    private readonly revisionOf: (file: ChartFile | undefined) => string | undefined = () => undefined,
  ) {
    this.chart = new RewrittenChart(helm.files, extent);
  }

  async run(answerer: Answerer, view: OwnObjectsView): Promise<ChartRun> {
    const tracker = new CallTracker(this.chart, answerer, this.#now, this.revisionOf);
    const lookups = new Lookups(this.destination, view);
    const runHelm = await this.#prepared();
    const respond = routes({ ...backendOf(this.helm, lookups), answer: (message) => tracker.answer(message) });
    const asksNothing = this.extent !== 'traced' && this.extent.recorded;
    const outcome = await (asksNothing ? runHelm() : (await this.server()).serve(respond, runHelm));
    if ('complaint' in outcome) throw new Complaint(outcome.complaint, lookups);
    return {
      text: outcome.output,
      output: Output.ofHelm(outcome.output, this.helm.namespace),
      calls: tracker.calls,
      sorted: [...tracker.sorted],
      lookups,
    };
  }
}

export function backendOf(helm: Helm, lookups: Lookups): Omit<Backend, 'answer'> {
  return {
    capabilities: () => helm.capabilities(),
    resources: (apiVersion) => lookups.resources(apiVersion),
    lookup: (name) => lookups.lookup(name),
  };
}

// Follows one run of a rewritten chart, and answers its questions.

/** Each call is a request from Helm, and a first render makes it several times. */
const MAX_CALLS = 5000;
const MAX_VALUE_LENGTH = 256 * 1024;

export class CallTracker {
  readonly calls: GeneratorCall[] = [];
  readonly sorted = new Set<PlacedSite>();
  #frames: { site: PlacedSite; scope: string; entries: string[] }[] = [];
  #epoch = 0;
  #openMiss: PendingCall | undefined;
  readonly #counts = new Map<string, number>();

  constructor(
    private readonly chart: RewrittenChart,
    private readonly answerer: Answerer,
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
    if (op === 'report')
      return this.#report(miss as PendingCall, checked(miss as PendingCall, valueAt(message, 'value')));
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

    const call: PendingCall = {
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
    const value = await this.answerer.recall(call);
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

  #report(question: PendingCall, value: Answer): ValueMap {
    const call = { ...question, fresh: value, value };
    this.answerer.remember?.(call);
    return this.#settle(call);
  }

  #settle(call: GeneratorCall): ValueMap {
    this.calls.push(call);
    return { value: call.value };
  }
}

/** A value that Helm says it has made. */
function checked({ nature, madeBy }: PendingCall, value: Value | undefined): Answer {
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
