// Faults in the definition of a plugin.

import { blocksOf } from '../../argocd/renderer.ts';
import { argvOf } from '../repository/avp-command.ts';
import type { DeclarativeSetup, Plugin } from '../repository/setup.ts';
import { elideCommand } from './credentials/elide.ts';
import { type Finding, type FindingSubject, finding, removal, replaceWith } from './finding.ts';
import { corrected, type Fault } from './shell/correct.ts';
import { faultsOf } from './shell/faults.ts';
import { invocationAt } from './shell/invocation.ts';
import { mentionsResolver } from './tools.ts';

const ADVICE: Record<Fault['id'], string> = {
  'pipe-hides-failure': 'Run it with pipefail.',
  'ignored-failure': 'Let the failure end the script.',
  'needs-bash': 'Run it with bash.',
  'generate-input': 'Give generate one input: - after a pipe, and otherwise the path.',
};

/** For one command. Each finding repeats the corrected command, which has all faults put right. */
const MAX_FINDINGS = 10;

export function* checkPlugins(setup: DeclarativeSetup): Generator<Finding> {
  for (const plugin of setup.plugins) {
    yield* checkCommand(plugin, 'init');
    yield* checkCommand(plugin, 'generate');
    if (isDiscoverable(plugin) && !isAlwaysNamed(plugin, setup)) {
      const rule = plugin.spec.at('discover');
      yield finding('plugin-by-discovery', rule, subjectOfPlugin(plugin), {
        message: 'it claims Applications by a discovery rule',
        severity: mentionsResolver(plugin.spec.at('generate')) ? undefined : 'note',
        fix: removal(
          `Write plugin: { name: ${plugin.name} } in the source of each Application that needs it, and then remove the rule.`,
          rule,
        ),
      });
    }
  }
}

export function isDiscoverable({ spec, isLegacy }: Plugin): boolean {
  return !isLegacy && spec.entries('discover').some(({ exists }) => exists);
}

/** A rule does no harm where no source relies on it. */
function isAlwaysNamed({ name }: Plugin, { applications }: DeclarativeSetup): boolean {
  const sources = applications.flatMap((application) => application.sources).filter((it) => !it.text('ref'));
  return (
    sources.some((source) => source.text('plugin', 'name') === name) &&
    sources.every((source) => source.text('plugin', 'name') || blocksOf(source.value).some((tool) => tool !== 'plugin'))
  );
}

function* checkCommand(plugin: Plugin, step: 'init' | 'generate'): Generator<Finding> {
  const place = plugin.spec.at(step);
  const invocation = invocationAt(place);
  const { shell } = invocation;
  const faults = faultsOf(invocation);
  if (faults.length === 0) return;

  const command = elideCommand(corrected(invocation, faults));
  for (const { id, message, offset } of faults.slice(0, MAX_FINDINGS)) {
    const where = argvOf(place)[shell?.scriptAt ?? offset] ?? place;
    const linesBefore = shell ? String(where.value).slice(0, offset).split('\n').length - 1 : 0;
    yield finding(id, where, subjectOfPlugin(plugin), {
      message: `in ${step}, ${message}`,
      line: where.lineWithin(linesBefore),
      // What init prints is not deployed.
      severity: step === 'init' && id !== 'needs-bash' ? 'warning' : undefined,
      fix: replaceWith(ADVICE[id], place, { command }),
    });
  }
}

function subjectOfPlugin({ name, spec }: Plugin): FindingSubject {
  return { name: `ConfigManagementPlugin/${name}`, annotations: [spec.parent.at('metadata', 'annotations')] };
}
