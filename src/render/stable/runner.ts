import { once } from '../../lib/memo.ts';
import { CallTracker } from './calls.ts';
import type { ChartFile } from './chart.ts';
import type { Oracle, Trial } from './keep/draws.ts';
import { type Destination, Lookups, type View } from './lookups.ts';
import { Output } from './output.ts';
import { type Backend, type Capabilities, routes } from './server/routes.ts';
import type { LookupServer } from './server/server.ts';
import { type Extent, type PlacedSite, RewrittenChart } from './template/chart.ts';

export type HelmRun = (server?: string) => Promise<{ output: string } | { complaint: string }>;

/** What stable rendering needs of Helm. The chart, its values and its flags are already chosen. */
export interface Helm {
  files: readonly ChartFile[];
  namespace: string;
  prepare(changes: ReadonlyMap<string, Buffer>): Promise<HelmRun>;
  capabilities(): Promise<Capabilities>;
}

export interface Run extends Trial {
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
export function unlessRefused(run: Promise<Run>): Promise<Run | undefined> {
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
    private readonly destination: Destination,
    private readonly server: () => Promise<LookupServer>,
    private readonly revisionOf: (file: ChartFile | undefined) => string | undefined = () => undefined,
  ) {
    this.chart = new RewrittenChart(helm.files, extent);
  }

  async run(oracle: Oracle, view: View): Promise<Run> {
    const tracker = new CallTracker(this.chart, oracle, this.#now, this.revisionOf);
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
