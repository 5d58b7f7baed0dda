// A change to an Application as data, apart from its text, and the refusal to make one.

import { PurserError } from '../../lib/errors/error.ts';
import { memo } from '../../lib/memo.ts';
import { isMap, type Path, type Value, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import type { YamlNode } from '../repository/yaml-node.ts';

/** A change to one map or list of a document. */
export interface Edit {
  path: Path;
  /** Keys or indexes. */
  remove: readonly (string | number)[];
  /** Entries for a map, or items for a list. They take the place of the first that is removed, or go last. */
  add?: ValueMap | Value[];
}

/** `root` as `edits` are meant to leave it. What aliases share with the changed parts stays as it was. */
export function applyEdits(root: Value, edits: readonly Edit[]): Value {
  const apply = (node: Value | undefined, edit: Edit, [step, ...rest]: Path): Value => {
    if (step !== undefined) {
      const child = apply(valueAt(node, step), edit, rest);
      return Array.isArray(node) ? node.with(Number(step), child) : { ...(node as ValueMap), [step]: child };
    }
    const { remove, add } = edit;
    if (!isMap(node))
      return [...(node as Value[]).filter((_, index) => !remove.includes(index)), ...((add ?? []) as Value[])];
    return {
      ...Object.fromEntries(Object.entries(node).filter(([key]) => !remove.includes(key))),
      ...(add as ValueMap),
    };
  };
  // The deepest go first, so that no removal shifts an index in another's path.
  const ordered = edits.toSorted((a, b) => b.path.length - a.path.length);
  return ordered.reduce((node, edit) => apply(node, edit, edit.path), root);
}

/** Removes `nodes`, and each map or list below `top` that this would leave empty. */
export function removalOf(nodes: readonly YamlNode[], top: YamlNode): Edit[] {
  const byParent = new Map<string, YamlNode[]>();
  for (const node of nodes) memo(byParent, JSON.stringify(node.parent.path), () => []).push(node);
  const groups = [...byParent.values()].map((children) => ({ parent: (children[0] as YamlNode).parent, children }));
  const emptied = groups.find(
    ({ parent, children }) =>
      parent.path.length > top.path.length && Object.keys(parent.value ?? {}).length === children.length,
  );
  if (emptied) return removalOf([...nodes.filter((node) => !emptied.children.includes(node)), emptied.parent], top);
  return groups.map(({ parent, children }) => ({ path: parent.path, remove: children.map(({ key }) => key ?? '') }));
}

/** Why an Application stays as it is, and what to do instead. */
export function refusal(reason: string, alternative: string): PurserError {
  return new PurserError('input', reason, alternative);
}
