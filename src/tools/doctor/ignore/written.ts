// Faults of `ignoreDifferences` that the text alone shows.

import { mapAt } from '../../../lib/yaml/value.ts';
import { ANY, type IgnoredField, type IgnoreRule, rulesOf } from '../../repository/ignore-differences.ts';
import { type DeclaredApplication, isTemplated } from '../../repository/setup.ts';
import type { YamlNode } from '../../repository/yaml-node.ts';
import { type Finding, type Fix, finding, removal, replaceWith } from '../finding.ts';
import { formatPattern, type Mistake, mistakeIn } from './paths.ts';

/** Paths, with `*` for any index, below which there is much that Git means to decide. */
const BROAD =
  /^\/spec(\/jobTemplate(\/spec)?)?(\/template(\/metadata(\/annotations)?|\/spec(\/containers(\/(\d+|\*))?)?)?)?$/;

/** The API groups of Kubernetes' own kinds. */
const KINDS_BY_GROUP = {
  '': 'ConfigMap Endpoints LimitRange Namespace PersistentVolume PersistentVolumeClaim Pod ReplicationController ResourceQuota Secret Service ServiceAccount',
  apps: 'DaemonSet Deployment ReplicaSet StatefulSet',
  batch: 'CronJob Job',
  autoscaling: 'HorizontalPodAutoscaler',
  policy: 'PodDisruptionBudget',
  'admissionregistration.k8s.io': 'MutatingWebhookConfiguration ValidatingWebhookConfiguration',
  'apiextensions.k8s.io': 'CustomResourceDefinition',
  'apiregistration.k8s.io': 'APIService',
  'networking.k8s.io': 'Ingress IngressClass NetworkPolicy',
  'rbac.authorization.k8s.io': 'ClusterRole ClusterRoleBinding Role RoleBinding',
  'scheduling.k8s.io': 'PriorityClass',
  'storage.k8s.io': 'CSIDriver StorageClass',
};

const GROUP_OF = new Map(
  Object.entries(KINDS_BY_GROUP).flatMap(([group, kinds]) => kinds.split(' ').map((kind) => [kind, group] as const)),
);
const SPELLINGS = new Map(
  [...GROUP_OF.keys()].flatMap((kind) => ['', 's', 'es'].map((ending) => [kind.toLowerCase() + ending, kind] as const)),
);

export function* checkWrittenRules(application: DeclaredApplication): Generator<Finding> {
  for (const rule of rulesOf(application)) {
    const { node } = rule;
    const meant = isTemplated(rule.group + rule.kind) ? rule : correctKind(rule.group, rule.kind);
    if (meant.group !== rule.group) {
      const [given, actual] = [rule.group, meant.group].map((it) => (it ? `the group ${it}` : 'the core group'));
      yield finding('ignore-wrong-group', node.at('group'), application, {
        message: `the rule looks for ${meant.kind} in ${given}, and it is in ${actual}`,
        fix: replaceWith('Correct the group.', node.at('group'), meant.group),
      });
    }
    if (meant.kind !== rule.kind) {
      yield finding('ignore-wrong-kind', node.at('kind'), application, {
        message: `there is no kind ${rule.kind}`,
        fix: replaceWith('Spell it as the object does.', node.at('kind'), meant.kind),
      });
    }
    for (const key of (['name', 'namespace'] as const).filter((key) => hasWildcard(rule[key]))) {
      yield finding('ignore-wrong-name', node.at(key), application, {
        message: `the ${key} ${rule[key]} is compared as it stands, not as a pattern`,
        fix: removal(`Write a rule for each ${key}, or leave the ${key} out to match all.`, node.at(key)),
      });
    }
    for (const field of rule.fields) {
      const mistake = mistakeOf(field);
      if (!mistake) continue;
      yield finding('ignore-bad-path', field.node, application, {
        message: `${field.text} ${mistake.problem}`,
        fix: correctedField(field, mistake),
      });
    }
  }
}

/** What rules hide, as far as it can be told without the objects. `isStable` says that a source is stable. */
export function* guessWhatRulesHide(application: DeclaredApplication, isStable: boolean): Generator<Finding> {
  for (const rule of rulesOf(application).filter(isSound)) {
    for (const field of rule.fields.filter((field) => !mistakeOf(field))) {
      const [first, last] = [field.pattern?.[0], field.pattern?.at(-1)];
      if (isBroad(field)) yield hidesChanges(field, `everything under ${field.text}`);
      else if (isStable && ((rule.kind === 'Secret' && first === 'data') || String(last).startsWith('checksum/'))) {
        yield finding('ignore-unnecessary', field.node, application, {
          message: `if ${field.text} is ignored because the chart draws it anew, Purser now holds it still`,
          severity: 'note',
          fix: removal('Remove it, unless a controller writes that field. --repo tells which.', nodeToRemove(field)),
        });
      }
    }
  }
}

/** Whether the rule's group, kind and name have none of the faults above. */
export function isSound(rule: IgnoreRule): boolean {
  const { group, kind } = correctKind(rule.group, rule.kind);
  return group === rule.group && kind === rule.kind && !hasWildcard(rule.name) && !hasWildcard(rule.namespace);
}

export function mistakeOf(field: IgnoredField): Mistake | undefined {
  const { rule } = field;
  if (isTemplated(field.text)) return undefined;
  const mistake = mistakeIn(field, correctKind(rule.group, rule.kind).kind);
  if (!mistake || rule.fields.length === 1) return mistake;
  // A rule that also has the right spelling works.
  const right = formatPattern(mistake.pattern, true);
  return rule.fields.some(({ pattern }) => pattern && formatPattern(pattern, true) === right) ? undefined : mistake;
}

export function isBroad({ rule: { kind }, pattern }: IgnoredField): boolean {
  const path = pattern?.map((step) => `/${step === ANY ? '*' : step}`).join('') ?? '';
  return BROAD.test(path) || (/^\/data(\/\*)?$/.test(path) && /^(Secret|ConfigMap|\*)$/.test(kind));
}

export function hidesChanges(field: IgnoredField, what: string, narrower?: string[]): Finding {
  const list = field.node.parent;
  const others = list.items().flatMap((item) => (item.key === field.node.key ? [] : [item.value ?? null]));
  return finding('ignore-hides-changes', field.node, field.rule.application, {
    message: `the rule hides ${what}`,
    fix: narrower?.length
      ? replaceWith('Name only the fields that drift.', list, [...others, ...narrower])
      : removal('Remove it, or name only the fields that something other than Git changes.', field.node),
  });
}

/** What to remove so that a field is gone: the whole rule, if it has nothing else. */
export function nodeToRemove({ rule, node }: IgnoredField): YamlNode {
  return rule.fields.length === 1 && !rule.hasManagers ? rule.node : node;
}

function correctedField(field: IgnoredField, { pattern }: Mistake): Fix {
  const { rule } = field;
  const text = formatPattern(pattern, field.isPointer);
  if (!field.isPointer || !pattern.includes(ANY)) return replaceWith('Correct the path.', field.node, text);
  const texts = (isPointer: boolean): string[] =>
    rule.fields.filter((it) => it !== field && it.isPointer === isPointer).map((it) => it.text);
  const { jsonPointers: _, ...rest } = mapAt(rule.node.value);
  const pointers = texts(true).length > 0 ? { jsonPointers: texts(true) } : undefined;
  return replaceWith('Use a jq path.', rule.node, {
    ...rest,
    ...pointers,
    jqPathExpressions: [...texts(false), text],
  });
}

function hasWildcard(name: string): boolean {
  return !isTemplated(name) && name.includes('*');
}

/**
 * The group and kind that were meant. A custom resource may share a built-in kind's name, as Knative's Service does,
 * but its group has a dot in it.
 */
function correctKind(group: string, kind: string): { group: string; kind: string } {
  const bare = group.replace(/(^|\/)v\d+((alpha|beta)\d+)?$/, '').replace(/^core$/, '');
  const builtIn = SPELLINGS.get(kind.toLowerCase());
  if (/[*?[{]/.test(bare)) return { group: bare, kind: builtIn ?? kind };
  if (!builtIn || (bare.includes('.') && !Object.hasOwn(KINDS_BY_GROUP, bare))) return { group: bare, kind };
  return { group: GROUP_OF.get(builtIn) as string, kind: builtIn };
}
