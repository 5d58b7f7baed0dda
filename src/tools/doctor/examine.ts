import { rulesOf } from '../repository/ignore-differences.ts';
import type { Checkout } from '../repository/render-checkout.ts';
import { childrenByParent, type Setup } from '../repository/setup.ts';
import { checkCredentials, checkInstallationCredentials } from './credentials/check.ts';
import type { Finding } from './finding.ts';
import { checkWrittenRules, guessWhatRulesHide } from './ignore/written.ts';
import { type Input, inputsBesideSources, inputsOf } from './inputs.ts';
import { checkOptions } from './options.ts';
import { checkPlugins } from './plugins.ts';
import { checkRepoServers } from './repo-server.ts';
import { checkShape, checkSyntax } from './shape.ts';
import { checkSource } from './sources.ts';
import { Installation } from './tools.ts';
import { checkOptionsRead, checkVariablesRead } from './unread.ts';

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
  // What a cluster lacks is reported by the checks of the cluster.
  const filesLackGateway = hasGateway === undefined && installation.hasGateway === false;
  const children = childrenByParent(setup);

  const ofApplications: Finding[] = [];
  const add = (found: Iterable<Finding>): void => {
    for (const each of found) ofApplications.push(each);
  };
  for (const application of setup.applications) {
    const others = children.get(application) ?? [];
    const { sources, spec } = application;
    const contexts = sources.map((source) => ({ application, source, inputs: inputsOf(source, others), installation }));
    add(checkShape(application));
    for (const context of contexts) {
      add(checkSource(context));
      add(checkOptions(context));
      if (setup.plugins.length > 0) add(checkVariablesRead(context, setup.plugins));
      if (filesLackGateway) add(checkOptionsRead(context));
    }
    const inputs = ([] as Input[]).concat(...contexts.map((it) => it.inputs), inputsBesideSources(application));
    add(checkCredentials(application, inputs));
    const rules = rulesOf(spec);
    add(checkWrittenRules(application, rules));
    if (rules.length > 0 && !rendition?.complete.has(application)) {
      const isStable = sources.some((source) => installation.isStable(source));
      add(guessWhatRulesHide(application, rules, isStable));
    }
  }

  return [
    ...checkSyntax(setup),
    ...ofApplications,
    ...checkInstallationCredentials(setup, ofApplications),
    ...checkPlugins(setup),
    ...checkRepoServers(setup, installation),
    ...(rendition?.findings ?? []),
  ];
}
