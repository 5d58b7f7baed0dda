// Stable rendering. docs/architecture.md explains the route.
import { PurserError } from '../errors/error.ts';
import type { Manifest } from '../manifests/manifest.ts';
import type { Tenant } from '../tenancy/tenant.ts';
import type { ValueMap } from '../yaml/value.ts';
import { parseFieldId } from './fields.ts';
import type { Plan, Release } from './ledger/format.ts';
import type { LedgerSession } from './ledger/session.ts';
import { LiveCluster } from './live.ts';
import { Destination, Lookups } from './lookups.ts';
import { replay, resultOf } from './replay.ts';
import { backendOf, type Helm, type HelmRun, type Run, Runner } from './runner.ts';
import { routes } from './server/routes.ts';
import type { LookupServer } from './server/server.ts';
import type { Extent } from './template/chart.ts';
import { inputsAmong } from './template/purity.ts';
import { hiddenView } from './view.ts';

export interface StableRequest {
  helm: Helm;
  releaseName: string;
  /** The values and flags, in any form that changes when they do. */
  inputs: readonly (string | Buffer)[];
  tenant: Tenant;
  ledger: () => Promise<LedgerSession>;
  notify: (text: string) => void;
}

export interface StableResult {
  manifests: Manifest[];
  lookups: Lookups;
  /** The values that the chart's calls were given. */
  drawn: string[];
}

/** One chart's stable render. It throws a `Complaint` when Helm fails. */
export class StableRender implements AsyncDisposable {
  readonly #live: LiveCluster;
  readonly #destination: Destination;
  #server: Promise<LookupServer> | undefined;

  constructor(private readonly request: StableRequest) {
    this.#live = new LiveCluster(request.tenant, request.notify);
    this.#destination = new Destination(this.#live, request.tenant, request.notify);
  }

  async run(): Promise<StableResult> {
    const { helm, releaseName } = this.request;
    // Many charts that could draw do not, and those need neither an identity nor a state. So this failure waits.
    const session = await this.request
      .ledger()
      .catch((error) => (error instanceof PurserError ? error : Promise.reject(error)));
    const inputs = session instanceof PurserError ? '' : this.#fingerprintInputs(session);

    const release = session instanceof PurserError ? undefined : releaseIn(session, releaseName);
    const plan = release?.plans.find((each) => each.inputs === inputs);
    const newRunner = (extent: Extent): Runner =>
      new Runner(helm, extent, this.#destination, () => this.#startServer());
    if (release && plan && !(await this.#isOutranked(plan, release))) {
      const run = await replay(plan, release, newRunner, (text) => (session as LedgerSession).fingerprint(text));
      if (run) return finish(run, plan, release);
    }

    const { renderAnew } = await import('./reconcile/anew.ts');
    const runner = newRunner('traced');
    const anew = await renderAnew({
      ...this.request,
      runner,
      live: this.#live,
      session,
      release,
      inputs,
      supplied: this.request.inputs,
    });
    return finish(anew.run, anew.plan, anew.release);
  }

  /** Runs an unchanged chart with the lookups of an earlier run, each object passed through `disguise`. */
  async runDisguised(
    runHelm: HelmRun,
    earlier: Lookups | undefined,
    disguise: (object: ValueMap) => ValueMap,
  ): ReturnType<HelmRun> {
    const lookups = new Lookups(this.#destination, hiddenView(earlier?.view.keys() ?? []), disguise);
    return (await this.#startServer()).serve(
      routes({ ...backendOf(this.request.helm, lookups), answer: () => ({}) }),
      runHelm,
    );
  }

  async [Symbol.asyncDispose](): Promise<void> {
    (await this.#server)?.[Symbol.dispose]();
  }

  /** Whether a key that the plan generates is live with a value that was once supplied for it. */
  async #isOutranked({ results }: Plan, { landings }: Release): Promise<boolean> {
    for (const [id, { wasSupplied, value, slots }] of this.#live.isInReach ? Object.entries(landings) : []) {
      if (!wasSupplied || !slots.every(({ draw }) => results.some((name) => name.startsWith(`${draw}/`)))) continue;
      const { key, ...owner } = parseFieldId(id);
      const live = await this.#live.valueOf({ owner: { ...owner, apiVersion: 'v1' }, key, holder: 'Secret' });
      if ((live ?? value) !== value) return true;
    }
    return false;
  }

  #fingerprintInputs(session: LedgerSession): string {
    const { helm, inputs, tenant } = this.request;
    const { fresh = [] } = tenant.options;
    const chart = inputsAmong(helm.files).flatMap(({ path, content }) => [path, content]);
    // A plan made without a look at the cluster must not spare a later render that look.
    return session.fingerprint(
      String(this.#live.isInReach),
      ...chart,
      ...inputs,
      ...fresh,
      (fresh.length > 0 && tenant.application.revision) || '',
    );
  }

  #startServer(): Promise<LookupServer> {
    this.#server ??= import('./server/server.ts').then(({ LookupServer }) => new LookupServer());
    return this.#server;
  }
}

function releaseIn({ ledger: { releases } }: LedgerSession, name: string): Release | undefined {
  return Object.hasOwn(releases, name) ? releases[name] : undefined;
}

function finish(run: Run, plan: Plan | undefined, release: Release | undefined): StableResult {
  const pins = (plan?.pins ?? []).map((id) => [id, release?.landings[id]?.value ?? ''] as const);
  const drawn = Object.values(plan?.answers ?? {})
    .flat()
    .map((name) => release && resultOf(release, name)?.value);
  return { manifests: run.output.pinned(new Map(pins)), lookups: run.lookups, drawn: drawn.map(String) };
}
