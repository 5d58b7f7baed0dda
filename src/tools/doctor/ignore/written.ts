// Faults of `ignoreDifferences` that the text alone shows.

import { mapAt } from '../../../lib/yaml/value.ts';
import { ANY, type IgnoredField, type IgnoreRule } from '../../repository/ignore-differences.ts';
import { type DeclaredApplication, isTemplated } from '../../repository/setup.ts';
import { type Finding, type Fix, finding, removal, replaceWith, subjectOf } from '../finding.ts';
import { correctKind } from './kinds.ts';
import { formatPattern, type Mistake, mistakeIn } from './paths.ts';

/** Paths, with `*` for any index, below which there is much that Git means to decide. */
const BROAD =
  /^\/spec(\/jobTemplate(\/spec)?)?(\/template(\/metadata(\/annotations)?|\/spec(\/containers(\/(\d+|\*))?)?)?)?$/;

export function* checkWrittenRules(application: DeclaredApplication, rules: IgnoreRule[]): Generator<Finding> {
  const subject = subjectOf(application);
  for (const rule of rules) {
    const { place } = rule;
    const meant = isTemplated(rule.group + rule.kind) ? rule : correctKind(rule.group, rule.kind);
    if (meant.group !== rule.group) {
      const [given, actual] = [rule.group, meant.group].map((it) => (it ? `the group ${it}` : 'the core group'));
      yield finding('ignore-wrong-group', place.at('group'), subject, {
        message: `the rule looks for ${meant.kind} in ${given}, and it is in ${actual}`,
        fix: replaceWith('Correct the group.', place.at('group'), meant.group),
      });
    }
    if (meant.kind !== rule.kind) {
      yield finding('ignore-wrong-kind', place.at('kind'), subject, {
        message: `there is no kind ${rule.kind}`,
        fix: replaceWith('Spell it as the object does.', place.at('kind'), meant.kind),
      });
    }
    for (const key of (['name', 'namespace'] as const).filter((key) => hasWildcard(rule[key]))) {
      yield finding('ignore-wrong-name', place.at(key), subject, {
        message: `the ${key} ${rule[key]} is compared as it stands, not as a pattern`,
        fix: removal(`Write a rule for each ${key}, or leave the ${key} out to match all.`, place.at(key)),
      });
    }
    for (const field of rule.fields) {
      const mistake = mistakeOf(rule, field);
      if (!mistake) continue;
      yield finding('ignore-bad-path', field.place, subject, {
        message: `${field.text} ${mistake.problem}`,
        fix: correctedField(rule, field, mistake),
      });
    }
  }
}

/** What rules hide, as far as it can be told without the objects. `isStable`: Purser renders every source. */
export function* guessWhatRulesHide(
  application: DeclaredApplication,
  rules: IgnoreRule[],
  isStable: boolean,
): Generator<Finding> {
  for (const rule of rules.filter(isSound)) {
    for (const field of rule.fields.filter((field) => !mistakeOf(rule, field))) {
      const [first, last] = [field.pattern?.[0], field.pattern?.at(-1)];
      if (isBroad(rule, field)) yield hidesChanges(application, field, `everything under ${field.text}`);
      else if (isStable && ((rule.kind === 'Secret' && first === 'data') || String(last).startsWith('checksum/'))) {
        yield finding('ignore-unnecessary', field.place, subjectOf(application), {
          message: `if ${field.text} is ignored because the chart draws it anew, Purser now holds it still`,
          severity: 'note',
          fix: removal('Remove it, unless a controller writes that field. --repo tells which.', spare(rule, field)),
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

export function mistakeOf(rule: IgnoreRule, field: IgnoredField): Mistake | undefined {
  if (isTemplated(field.text)) return undefined;
  const mistake = mistakeIn(field, correctKind(rule.group, rule.kind).kind);
  if (!mistake || rule.fields.length === 1) return mistake;
  // A rule that also has the right spelling works.
  const right = formatPattern(mistake.pattern, true);
  return rule.fields.some(({ pattern }) => pattern && formatPattern(pattern, true) === right) ? undefined : mistake;
}

export function isBroad({ kind }: IgnoreRule, { pattern }: IgnoredField): boolean {
  const path = pattern?.map((step) => `/${step === ANY ? '*' : step}`).join('') ?? '';
  return BROAD.test(path) || (/^\/data(\/\*)?$/.test(path) && /^(Secret|ConfigMap|\*)$/.test(kind));
}

export function hidesChanges(
  application: DeclaredApplication,
  field: IgnoredField,
  what: string,
  narrower?: string[],
): Finding {
  const list = field.place.parent;
  const others = list.items().flatMap((item) => (item.key === field.place.key ? [] : [item.value ?? null]));
  return finding('ignore-hides-changes', field.place, subjectOf(application), {
    message: `the rule hides ${what}`,
    fix: narrower?.length
      ? replaceWith('Name only the fields that drift.', list, [...others, ...narrower])
      : removal('Remove it, or name only the fields that something other than Git changes.', field.place),
  });
}

/** What to remove so that `field` is gone: the whole rule, if it has nothing else. */
export function spare(rule: IgnoreRule, field: IgnoredField) {
  return rule.fields.length === 1 && !rule.hasManagers ? rule.place : field.place;
}

function correctedField(rule: IgnoreRule, field: IgnoredField, { pattern }: Mistake): Fix {
  const text = formatPattern(pattern, field.isPointer);
  if (!field.isPointer || !pattern.includes(ANY)) return replaceWith('Correct the path.', field.place, text);
  const texts = (isPointer: boolean): string[] =>
    rule.fields.filter((it) => it !== field && it.isPointer === isPointer).map((it) => it.text);
  const { jsonPointers: _, ...rest } = mapAt(rule.place.value);
  const pointers = texts(true).length > 0 ? { jsonPointers: texts(true) } : undefined;
  return replaceWith('Use a jq path.', rule.place, {
    ...rest,
    ...pointers,
    jqPathExpressions: [...texts(false), text],
  });
}

function hasWildcard(name: string): boolean {
  return !isTemplated(name) && name.includes('*');
}
