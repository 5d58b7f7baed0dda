import { rulesOf } from '../applications/ignore-differences.ts';
import type { Checkout } from '../applications/render-checkout.ts';
import type { Application, Setup } from '../applications/setup.ts';
import { checkCredentials } from './credentials/check.ts';
import type { Finding } from './finding.ts';
import { checkWrittenRules, guessWhatRulesHide } from './ignore/written.ts';
import { inputsBesideSources, inputsOf } from './inputs.ts';
import { checkOptions } from './options.ts';
import { checkPlugins } from './plugins.ts';
import { checkRepoServers } from './repo-server.ts';
import { checkShape } from './shape.ts';
import { checkSource } from './sources.ts';
import { Installation } from './tools.ts';

export interface Knowledge {
  /** Whether Argo CD's calls go through the gateway. By default the files tell, if they can. */
  hasGateway?: boolean;
  /** To render the Applications from. */
  checkout?: Checkout;
}

/** Every fault of `setup` that shows without a cluster. */
export async function examine(setup: Setup, { hasGateway, checkout }: Knowledge = {}): Promise<Finding[]> {
  const installation = new Installation(setup, hasGateway);
  const rendition = checkout && (await (await import('./render.ts')).examineRenders(setup, installation, checkout));
  const children = setup.applications.filter(({ parent }) => parent);

  function* checkApplication(application: Application): Generator<Finding> {
    const others = children.filter(({ parent }) => parent === application).map(({ holder }) => holder);
    const { sources, spec } = application;
    const contexts = sources.map((source) => ({ application, source, inputs: inputsOf(source, others), installation }));
    yield* checkShape(application);
    for (const context of contexts) {
      yield* checkSource(context);
      yield* checkOptions(context);
    }
    yield* checkCredentials(application, [
      ...contexts.flatMap(({ inputs }) => inputs),
      ...inputsBesideSources(application),
    ]);
    const rules = rulesOf(spec);
    yield* checkWrittenRules(application, rules);
    if (rules.length > 0 && !rendition?.complete.has(application)) {
      yield* guessWhatRulesHide(
        application,
        rules,
        sources.some((source) => installation.isStable(source)),
      );
    }
  }

  return [
    ...setup.applications.flatMap((application) => [...checkApplication(application)]),
    ...checkPlugins(setup),
    ...checkRepoServers(setup, installation),
    ...(rendition?.findings ?? []),
  ];
}
