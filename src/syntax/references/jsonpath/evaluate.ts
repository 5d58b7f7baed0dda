import { PurserError } from '../../../lib/errors/error.ts';
import { escapeAsGo, formatJson } from '../../../lib/yaml/json.ts';
import { isMap, type Value, type ValueMap, valueAt } from '../../../lib/yaml/value.ts';
import type { Selector, Step, Template } from './parse.ts';

/** Nested ranges and `..` multiply, so the work is bounded. */
const MAX_STEPS = 2_000_000;

export function evaluateJsonPath(template: Template, root: Value): string {
  let budget = MAX_STEPS;
  const spend = (cost: number): void => {
    budget -= cost;
    if (budget < 0) throw new PurserError('limit', 'the jsonPath expression selects too much', 'Narrow it.');
  };

  const follow = (path: Step[], start: Value, mustExist: boolean): Value[] =>
    path.reduce<Value[]>(
      (nodes, step) => {
        // As in kubectl, each choice of a union goes through all nodes before the next one does.
        const next = (step.type === 'union' ? step.choices : [step]).flatMap((choice) =>
          nodes.flatMap((node) => {
            const selected = select(choice, node);
            spend(selected.length + 1);
            return selected;
          }),
        );
        if (mustExist && nodes.length > 0 && next.length === 0) refuseMissing(step);
        return next;
      },
      [start],
    );

  const select = (step: Selector, node: Value): Value[] => {
    switch (step.type) {
      case 'root':
        return [root];
      case 'literal':
        return [step.value];
      case 'children':
        return childrenOf(node);
      case 'descendants':
        return [node, ...childrenOf(node).flatMap((child) => select(step, child))];
      case 'field':
        return present(isMap(node) ? valueAt(node, step.name) : undefined);
      case 'index':
        return present(Array.isArray(node) ? node.at(step.index) : undefined);
      case 'slice':
        return Array.isArray(node) ? node.slice(step.start, step.end).filter((_, at) => at % step.stride === 0) : [];
      case 'filter':
        return childrenOf(node).filter((item) =>
          compare(follow(step.left, item, false)[0], step.operator, follow(step.right, item, false)[0]),
        );
    }
  };

  const write = (parts: Template, node: Value): string =>
    parts
      .map((part) => {
        if (typeof part === 'string') return part;
        const { body } = part;
        const nodes = follow(part.path, node, true);
        const text = body ? nodes.map((item) => write(body, item)).join('') : nodes.map(print).join(' ');
        spend(text.length / 64);
        return text;
      })
      .join('');

  return write(template, root);
}

function refuseMissing(step: Step): void {
  const wanted = step.type === 'union' ? step.choices[0] : step;
  if (wanted?.type !== 'field' && wanted?.type !== 'index') return;
  const name = wanted.type === 'field' ? `"${wanted.name}"` : `the index ${wanted.index}`;
  throw new PurserError('value', `jsonPath did not find ${name}`, 'Compare the expression with the stored value.');
}

function present(value: Value | undefined): Value[] {
  return value === undefined ? [] : [value];
}

function childrenOf(node: Value): Value[] {
  return Array.isArray(node) ? node : isMap(node) ? sortedEntries(node).map(([, child]) => child) : [];
}

function compare(left: Value | undefined, operator: string | undefined, right: Value | undefined): boolean {
  if (left === undefined || operator === undefined) return left !== undefined;
  if (operator === '==' || operator === '!=') return (left === right) === (operator === '==');
  // Maps and lists have no order. JavaScript would make text of them, by a key named toString if there is one.
  if (typeof left === 'object' || typeof right === 'object' || right === undefined || typeof left !== typeof right)
    return false;
  return (operator.endsWith('=') && left === right) || (operator.startsWith('<') ? left < right : left > right);
}

/** Maps and lists come out as Go writes them, so that checksums of AVP's output stay the same. */
function print(node: Value): string {
  if (typeof node === 'string') return node;
  return escapeAsGo(sortedJson(node));
}

function sortedJson(node: Value): string {
  if (Array.isArray(node)) return `[${node.map(sortedJson).join(',')}]`;
  if (!isMap(node)) return formatJson(node);
  return `{${sortedEntries(node)
    .map(([key, child]) => `${formatJson(key)}:${sortedJson(child)}`)
    .join(',')}}`;
}

/** A list, since an object would put keys such as "9" and "10" in numeric order. */
function sortedEntries(map: ValueMap): [string, Value][] {
  return Object.entries(map).sort(([a], [b]) => (a < b ? -1 : 1));
}
