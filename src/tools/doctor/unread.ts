// What a source says to a gateway that is not there, or to a plugin that does not listen.

import { scalars } from '../../lib/yaml/value.ts';
import { AVP_PROGRAM } from '../repository/avp-command.ts';
import type { Plugin } from '../repository/setup.ts';
import { type Finding, finding, subjectOf } from './finding.ts';
import { invocationAt, programLine } from './shell/invocation.ts';
import type { SourceContext } from './sources.ts';
import { optionsOf, RESOLVER_SETTING } from './tools.ts';

/** Any other command may read variables that the definition does not name. */
const READS_NO_VARIABLE = new RegExp(
  String.raw`^(helm (template|dep\w*|repo|registry)|kustomize build|${AVP_PROGRAM} generate|cat|echo|printf|set|cd|rm|true|exit)( |$)`,
);
const RUNS_MORE = /--enable-(alpha-plugins|exec)|--post-renderer|\$\{!/;

/** For an installation whose files show no gateway. */
export function* checkOptionsRead({ application, source }: SourceContext): Generator<Finding> {
  const [option] = optionsOf(source);
  if (!option) return;
  yield finding('no-gateway', option, subjectOf(application), {
    message: `nothing reads ${option.text('name')}: the files show an Argo CD without a gateway`,
    fix: { text: 'Install the gateway (docs/gateway.md); if the files do not show it, pass --gateway or --live.' },
  });
}

export function* checkVariablesRead({ application, source }: SourceContext, plugins: Plugin[]): Generator<Finding> {
  const plugin = source.text('plugin', 'name');
  const definitions = plugins.filter(({ name }) => name === plugin);
  if (definitions.length === 0 || !source.at('plugin', 'env').exists || !definitions.every(namesAllItReads)) return;
  const text = definitions.flatMap(({ spec }) => [...scalars(spec.value ?? null)].map(([, leaf]) => leaf)).join(' ');
  const read = new Set(text.match(/(?<=\bARGOCD_ENV_)\w+/g));
  const advice = read.size > 0 ? `It reads ${[...read].join(', ')}. Use that name` : 'Remove it';
  for (const variable of source.items('plugin', 'env')) {
    const name = variable.text('name') ?? '';
    if (!/^\w+$/.test(name) || read.has(name) || RESOLVER_SETTING.test(name)) continue;
    yield finding('ignored-plugin-env', variable, subjectOf(application), {
      message: `the plugin ${plugin} does not read ${name}`,
      fix: { text: `${advice}, or have the plugin's command use $ARGOCD_ENV_${name}.` },
    });
  }
}

function namesAllItReads({ spec, isLegacy }: Plugin): boolean {
  const lines = ['init', 'generate']
    .flatMap((step) => invocationAt(spec.at(step)).lists.flat())
    .filter(({ words }) => words.length > 0)
    .map((command) => programLine(command).join(' '));
  return !isLegacy && lines.every((line) => READS_NO_VARIABLE.test(line) && !RUNS_MORE.test(line));
}
