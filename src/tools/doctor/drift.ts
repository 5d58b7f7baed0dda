// A chart that renders differently each time, and what that does to its workloads.

import { OPTION_PREFIX } from '../../argocd/options.ts';
import { formatPath, mapAt, type ValueMap } from '../../lib/yaml/value.ts';
import { isWorkload, usesOf } from '../../render/restart.ts';
import { annotation } from '../../syntax/manifests/exempt.ts';
import { describeObject } from '../../syntax/manifests/manifest.ts';
import type { Drift } from '../repository/drift.ts';
import {
  driftHiddenBy,
  type IgnoreRule,
  respectOptionsOf,
  rulesOf,
  selects,
} from '../repository/ignore-differences.ts';
import type { DeclaredApplication } from '../repository/setup.ts';
import type { YamlNode } from '../repository/yaml-node.ts';
import { type Finding, type Fix, finding, replaceWith, subjectOf } from './finding.ts';
import { optionsOf } from './tools.ts';

/** `objects` and `drift` are those of `source`. */
export function checkDrift(
  application: DeclaredApplication,
  source: YamlNode,
  objects: ValueMap[],
  all: Drift[],
): Finding[] {
  // Hooks are not compared, and many want a new name each time. A hook's Secret still gets a new password.
  const drift = all.filter(({ object }) => !isHook(object) || object.kind === 'Secret');
  const rules = rulesOf(application.spec);
  const isCompared = drift.some((each) => !isIgnored(each, rules));
  const keepsLiveValues = respectOptionsOf(application.spec).length > 0;
  if (drift.length === 0 || (!isCompared && keepsLiveValues)) return [];

  const workloads = objects.filter(isWorkload);
  const restarting = workloads.filter((workload) =>
    drift.some(({ object, path }) => object === workload && path[1] === 'template'),
  );
  const drifting = new Set(drift.map(({ object }) => describeObject(object)));
  const stale = workloads.filter(
    (workload) =>
      !restarting.includes(workload) &&
      usesOf(mapAt(workload, 'spec', 'template', 'spec')).some(({ kind, name }) => drifting.has(`${kind}/${name}`)),
  );
  return [
    finding('chart-drifts', source, subjectOf(application), {
      message: `the chart renders differently each time${isCompared ? '' : '; the diff ignores that, but a sync does not'}`,
      severity: isCompared ? undefined : 'warning',
      details: [
        ...drift.map(({ object, path }) => `${describeObject(object)} drifts at ${formatPath(path)}`),
        ...restarting.map((workload) => `${describeObject(workload)} will restart`),
        ...stale.map((workload) => `${describeObject(workload)} keeps the old value until it restarts`),
      ],
      fix: makeStable(source),
    }),
  ];
}

function isHook(object: ValueMap): boolean {
  return Boolean(annotation(object, 'helm.sh/hook') || annotation(object, 'argocd.argoproj.io/hook'));
}

/** jq that is more than a path gets the benefit of the doubt. */
function isIgnored(drift: Drift, rules: IgnoreRule[]): boolean {
  return rules.some((rule) =>
    rule.fields.some((field) =>
      field.pattern || field.isPointer ? driftHiddenBy(rule, field, [drift]).length > 0 : selects(rule, drift.object),
    ),
  );
}

function makeStable(source: YamlNode): Fix {
  if (source.at('plugin').exists) {
    const off = source.items('plugin', 'parameters').find((parameter) => parameter.text('name') === 'stable');
    return off
      ? replaceWith('Turn stable rendering on.', off, { name: 'stable', string: 'true' })
      : { text: "Move the source to Purser's plugin: purser migrate --to plugin." };
  }
  const parameter = { name: `${OPTION_PREFIX}stable`, value: 'true' };
  const advice = 'With the gateway, add this parameter. Without it: purser migrate --to plugin.';
  const { length } = source.items('helm', 'parameters');
  const off = optionsOf(source).find((option) => option.text('name') === parameter.name);
  if (length > 0) return replaceWith(advice, off ?? source.at('helm', 'parameters', length), parameter);
  return replaceWith(advice, source.at('helm', 'parameters'), [parameter]);
}
