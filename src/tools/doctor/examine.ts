import type { Checkout } from '../repository/checkout.ts';
import type { DeclarativeSetup, DeclaredApplication } from '../repository/setup.ts';
import { checkCredentials, checkInstallationCredentials } from './credentials/check.ts';
import type { Finding } from './finding.ts';
import { checkWrittenRules, guessWhatRulesHide } from './ignore/written.ts';
import { inputsBesideSources, inputsOf } from './inputs.ts';
import { checkOptions, checkOptionsWithoutGateway } from './options.ts';
import { checkPlugins, checkVariablesRead } from './plugins.ts';
import { RenderChecks } from './render.ts';
import { checkRepoServers } from './repo-server.ts';
import { checkShape, checkSyntax } from './shape.ts';
import { checkSource } from './sources.ts';
import { RenderingTools } from './tools.ts';

export interface ExamineOptions {
  /** Whether Argo CD's calls go through the gateway. By default the files tell, if they can. */
  hasGateway?: boolean;
  /** To render the Applications from. */
  checkout?: Checkout;
}

/** Every fault of `setup` that shows without a cluster. */
export async function examine(
  setup: DeclarativeSetup,
  { hasGateway, checkout }: ExamineOptions = {},
): Promise<Finding[]> {
  const tools = new RenderingTools(setup, hasGateway);
  const renders = checkout && (await new RenderChecks(tools, checkout).run(setup.applications));
  // What a cluster lacks is reported by the checks of the cluster.
  const filesLackGateway = hasGateway === undefined && tools.hasGateway === false;

  function* checkApplication(application: DeclaredApplication): Generator<Finding> {
    const { sources, children } = application;
    const contexts = sources.map((source) => ({ application, source, inputs: inputsOf(source, children), tools }));
    yield* checkShape(application);
    for (const context of contexts) {
      yield* checkSource(context);
      yield* checkOptions(context);
      yield* checkVariablesRead(context, setup.plugins);
      if (filesLackGateway) yield* checkOptionsWithoutGateway(context);
    }
    yield* checkCredentials(application, [...contexts.flatMap((it) => it.inputs), ...inputsBesideSources(application)]);
    yield* checkWrittenRules(application);
    const isStable = sources.some((source) => tools.isStable(source));
    if (!renders?.complete.has(application)) yield* guessWhatRulesHide(application, isStable);
  }

  const ofApplications = setup.applications.flatMap((application) => [...checkApplication(application)]);
  return [
    ...checkSyntax(setup),
    ...ofApplications,
    ...checkInstallationCredentials(setup, ofApplications),
    ...checkPlugins(setup),
    ...checkRepoServers(setup, tools),
    ...(renders?.findings ?? []),
  ];
}
