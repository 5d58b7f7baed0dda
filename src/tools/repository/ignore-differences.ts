// An Application's `ignoreDifferences`, read as Argo CD reads them.

import picomatch from 'picomatch';
import { type Path, scalars, textAt, type Value, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import { comparable, type Drift } from './drift.ts';
import type { DeclaredApplication } from './setup.ts';
import type { YamlNode } from './yaml-node.ts';

/** In a path, any key or index. */
export const ANY = Symbol('any');
export type Pattern = readonly (string | typeof ANY)[];

/** One of a rule's `jsonPointers` or `jqPathExpressions`. */
export interface IgnoredField {
  rule: IgnoreRule;
  node: YamlNode;
  text: string;
  isPointer: boolean;
  /** Undefined for a pointer without its first slash, and for jq that is more than a path. */
  pattern: Pattern | undefined;
}

export interface IgnoreRule {
  application: DeclaredApplication;
  node: YamlNode;
  group: string;
  kind: string;
  name: string;
  namespace: string;
  fields: IgnoredField[];
  /** `managedFieldsManagers`, which only a live object can answer for. */
  hasManagers: boolean;
}

export const RULE_SELECTORS = ['group', 'kind', 'name', 'namespace'];
const JQ_STEP = /\.([A-Za-z_]\w*)\??|\."([^"\\]*)"\??|\.?\[\s*(?:(?:"([^"\\]*)"|(\d+))\s*)?\]\??/y;

export function rulesOf(application: DeclaredApplication): IgnoreRule[] {
  return application.spec.items('ignoreDifferences').map((node) => {
    const [group = '', kind = '', name = '', namespace = ''] = RULE_SELECTORS.map((key) => node.text(key));
    const hasManagers = node.items('managedFieldsManagers').length > 0;
    const rule: IgnoreRule = { application, node, group, kind, name, namespace, hasManagers, fields: [] };
    for (const item of [...node.items('jsonPointers'), ...node.items('jqPathExpressions')]) {
      const [text, isPointer] = [item.text(), item.parent.key === 'jsonPointers'];
      if (text === undefined) continue;
      rule.fields.push({ rule, node: item, text, isPointer, pattern: (isPointer ? parsePointer : parseJq)(text) });
    }
    return rule;
  });
}

function parsePointer(pointer: string): string[] | undefined {
  if (!pointer.startsWith('/')) return undefined;
  return pointer
    .slice(1)
    .split('/')
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}

function parseJq(expression: string): Pattern | undefined {
  const text = expression.trim();
  const steps: Pattern[number][] = [];
  for (JQ_STEP.lastIndex = 0; JQ_STEP.lastIndex < text.length; ) {
    const match = JQ_STEP.exec(text);
    if (!match) return undefined;
    steps.push(match[1] ?? match[2] ?? match[3] ?? match[4] ?? ANY);
  }
  return steps.length > 0 ? steps : undefined;
}

export function groupOf(object: ValueMap): string {
  const apiVersion = textAt(object, 'apiVersion') ?? '';
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

/** Groups and kinds are globs, and the empty group is the core group alone. */
function matchesGlob(glob: string, text: string): boolean {
  if (glob === text || glob === '*') return true;
  return /[*?[{]/.test(glob) && picomatch.isMatch(text, glob, { dot: true });
}

export function selects(rule: IgnoreRule, object: ValueMap): boolean {
  return (
    matchesGlob(rule.group, groupOf(object)) &&
    matchesGlob(rule.kind, textAt(object, 'kind') ?? '') &&
    (!rule.name || rule.name === textAt(object, 'metadata', 'name')) &&
    (!rule.namespace || rule.namespace === deployedNamespace(object, rule.application))
  );
}

export function deployedNamespace(object: ValueMap, { spec }: DeclaredApplication): string {
  return textAt(object, 'metadata', 'namespace') || spec.text('destination', 'namespace') || '';
}

/** The paths in `object` that `pattern` names. */
export function pathsMatching(object: ValueMap, pattern: Pattern): string[][] {
  const descend = (node: Value | undefined, path: string[]): string[][] => {
    const step = pattern[path.length];
    if (node === undefined || step === undefined) return node === undefined ? [] : [path];
    const keys = step !== ANY ? [step] : typeof node === 'object' && node !== null ? Object.keys(node) : [];
    return keys.flatMap((key) => descend(valueAt(node, key), [...path, key]));
  };
  return descend(comparable(object), []);
}

/** Whether `path` is what `pattern` names, or lies below it. */
function covers(pattern: Pattern, path: Path): boolean {
  return pattern.length <= path.length && pattern.every((step, at) => step === ANY || step === String(path[at]));
}

/** The drifting fields that a field of a rule keeps out of Argo CD's diff. */
export function driftHiddenBy({ rule, pattern }: IgnoredField, drift: readonly Drift[]): Drift[] {
  return pattern ? drift.filter(({ object, path }) => covers(pattern, path) && selects(rule, object)) : [];
}

/** The scalars of `object` at or below the paths that `pattern` names. */
export function scalarsMatching(object: ValueMap, pattern: Pattern): [Path, Value][] {
  return pathsMatching(object, pattern).flatMap((path) => [
    ...scalars(valueAt(comparable(object), ...path) ?? null, path),
  ]);
}

/** Whether a field of `object` is one of those that drift, or lies below one. */
export function isAmong(drift: readonly Drift[], { object, path }: Drift): boolean {
  return drift.some((each) => each.object === object && covers(each.path.map(String), path));
}

/** The sync options that make a sync keep the live values of ignored fields. */
export function respectOptionsOf({ spec }: DeclaredApplication): YamlNode[] {
  return spec.items('syncPolicy', 'syncOptions').filter(({ value }) => value === 'RespectIgnoreDifferences=true');
}
