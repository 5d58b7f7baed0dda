// Stable rendering. docs/architecture.md explains the route.
import { PurserError } from '../../lib/errors/error.ts';
import type { ValueMap } from '../../lib/yaml/value.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import type { RenderContext } from '../context.ts';
import { answersOf } from './draws.ts';
import type { SuppliedValue } from './guards/supplied.ts';
import type { LedgerSession } from './ledger/session.ts';
import { LiveCluster } from './live.ts';
import { Lookups, VisibleCluster } from './lookups.ts';
import { replay } from './replay.ts';
import { backendOf, type Helm, type HelmRun, Runner } from './runner.ts';
import { type LookupServer, routes } from './server/routes.ts';
import { inputsAmong } from './template/purity.ts';

export interface StableResult {
  manifests: Manifest[];
  lookups: Lookups;
  /** What the chart's calls were given, and what it was shown of its own objects. */
  given: string[];
  /** Those of them that only the cluster had. */
  fromCluster: string[];
}

/** One chart's stable render. It throws a `Complaint` when Helm fails. */
export class StableRender implements AsyncDisposable {
  readonly live: LiveCluster;
  readonly #destination: VisibleCluster;
  #server: Promise<LookupServer> | undefined;

  constructor(private readonly request: StableRequest) {
    this.live = new LiveCluster(request.render);
    this.#destination = new VisibleCluster(this.live, request.render, request.notify);
  }

  async run(): Promise<StableResult> {
    const { helm } = this.request;
    const { live } = this;
    const [destination, server] = [this.#destination, (): Promise<LookupServer> => this.#startServer()];
    // Many charts that could draw do not, and those need neither an identity nor a state. So this failure waits.
    const session = await this.request
      .ledger()
      .catch((error) => (error instanceof PurserError ? error : Promise.reject(error)));
    const fingerprint = session instanceof PurserError ? '' : this.#fingerprintInputs(session);

    let needsServer = false;
    for (const plan of session instanceof PurserError ? [] : session.ledger.plans) {
      const render = plan.renders.find(({ inputs }) => inputs === fingerprint);
      if (!render || session instanceof PurserError) continue;
      const run = await replay(plan, render, (extent) => new Runner(helm, extent, destination, server), live, session);
      if (typeof run === 'object') {
        const own = plan.replay?.showsOwn
          ? await Promise.all([...run.lookups.ownAsked.values()].map((name) => live.look(name)))
          : [];
        const shown = own.flatMap((observed) => (observed.state === 'seen' ? [...observed.texts.values()] : []));
        const given = [...answersOf(plan, session).map(String), ...shown];
        return { manifests: run.output.manifests, lookups: run.lookups, given, fromCluster: [] };
      }
      needsServer = run === 'differs';
    }

    const { reconcile } = await import('./reconcile.ts');
    const { output, run, shown, fromCluster } = await reconcile({
      ...this.request,
      newRunner: (revisionOf) => new Runner(helm, 'traced', destination, server, revisionOf),
      live,
      destination,
      session,
      fingerprint,
      needsServer,
    });
    const given = [...shown, ...run.calls.map(({ value }) => String(value))];
    return { manifests: output.manifests, lookups: run.lookups, given, fromCluster };
  }

  /** Runs an unchanged chart with the lookups of an earlier run, each object passed through `disguise`. */
  async runDisguised(
    runHelm: HelmRun,
    earlier: Lookups | undefined,
    disguise: (object: ValueMap) => ValueMap,
  ): ReturnType<HelmRun> {
    const own = new Set([...(earlier?.ownAsked.keys() ?? []), ...(earlier?.ownListed.keys() ?? [])]);
    const lookups = new Lookups(this.#destination, { own }, disguise);
    return (await this.#startServer()).serve(
      routes({ ...backendOf(this.request.helm, lookups), answer: async () => ({}) }),
      runHelm,
    );
  }

  async [Symbol.asyncDispose](): Promise<void> {
    (await this.#server)?.[Symbol.dispose]();
  }

  #fingerprintInputs(session: LedgerSession): string {
    const { helm, inputs, render, releaseName } = this.request;
    const { fresh = [], newInstall } = render.options;
    const chart = inputsAmong(helm.files).flatMap(({ path, content }) => [path, content]);
    // A plan made without a look at the cluster must not spare a later render that look.
    return session.fingerprint(
      JSON.stringify([
        this.live.isInReach,
        newInstall,
        releaseName,
        fresh,
        fresh.length > 0 && render.application.revision,
      ]),
      ...chart,
      ...inputs,
    );
  }

  #startServer(): Promise<LookupServer> {
    this.#server ??= import('./server/routes.ts').then(({ LookupServer }) => new LookupServer());
    return this.#server;
  }
}

/** One chart to be rendered stably. */
export interface StableRequest {
  helm: Helm;
  releaseName: string;
  /** The values and flags, in any form that changes when they do. */
  inputs: readonly (string | Buffer)[];
  supplied: () => SuppliedValue[];
  render: RenderContext;
  ledger: () => Promise<LedgerSession>;
  notify: (text: string) => void;
}
