import { PurserError } from '../errors/error.ts';
import type { Value } from './value.ts';

export const MAX_INPUT_BYTES = 128 * 1024 * 1024;
export const MAX_DEPTH = 200;
/** How much a document may grow when its aliases are written out, in characters plus ten for each node. */
const MAX_ALIAS_GROWTH = 8 * 1024 * 1024;
const NODE_WEIGHT = 10;

export function tooLarge(what: string): PurserError {
  const message = `${what} is larger than ${MAX_INPUT_BYTES / 1024 / 1024} MiB`;
  return new PurserError('limit', message, 'Split the application, or remove files that it does not need.');
}

export function tooDeep(): PurserError {
  return new PurserError('limit', `the document is nested deeper than ${MAX_DEPTH} levels`, 'Flatten it.');
}

export function tooManyAliases(): PurserError {
  return new PurserError('limit', 'the aliases in the document expand too far', 'Use fewer nested YAML aliases.');
}

/** Refuses a value that is too deep, or far larger than the text it came from. Stops as soon as that is known. */
export function checkExpansion(root: Value, sourceLength: number): void {
  let budget = MAX_ALIAS_GROWTH + NODE_WEIGHT * sourceLength;
  const visit = (node: Value, depth: number): void => {
    budget -= NODE_WEIGHT + (typeof node === 'string' ? node.length : 0);
    if (budget < 0) throw tooManyAliases();
    if (typeof node !== 'object' || node === null) return;
    if (depth >= MAX_DEPTH) throw tooDeep();
    if (!Array.isArray(node)) for (const key of Object.keys(node)) budget -= key.length;
    for (const child of Object.values(node)) visit(child, depth + 1);
  };
  visit(root, 0);
}
