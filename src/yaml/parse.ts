// The only module that knows js-yaml. Stay on version 4: version 5 refuses loose YAML that kubectl accepts.
import { FAILSAFE_SCHEMA, type LoadOptions, loadAll, Type, YAMLException } from 'js-yaml';
import { PurserError } from '../errors/error.ts';
import { checkExpansion, MAX_DEPTH, tooDeep, tooManyAliases } from './limits.ts';
import { typePlainScalar } from './scalars.ts';
import type { Value } from './value.ts';

const TAG = 'tag:yaml.org,2002:';

function scalarType(name: string, accepts: (value: unknown) => boolean): Type {
  return new Type(TAG + name, {
    kind: 'scalar',
    resolve: (text: string | null) => accepts(typePlainScalar(text ?? '')),
    construct: (text: string | null) => typePlainScalar(text ?? ''),
  });
}

/** Go's parser passes over tags that it does not know. */
function anyTag(kind: 'scalar' | 'sequence' | 'mapping'): Type {
  return new Type('', { kind, multi: true, construct: (data: unknown) => data ?? '' } as { kind: typeof kind });
}

const isNumber = (value: unknown): boolean => typeof value === 'number' || typeof value === 'bigint';
const SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [
    scalarType('typed', (value) => typeof value !== 'string'),
    new Type(`${TAG}merge`, { kind: 'scalar', resolve: (text: string | null) => text === '<<' }),
  ],
  explicit: [
    scalarType('null', (value) => value === null),
    scalarType('bool', (value) => typeof value === 'boolean'),
    scalarType('int', isNumber),
    scalarType('float', isNumber),
    new Type(`${TAG}binary`, { kind: 'scalar', construct: (text) => Buffer.from(text ?? '', 'base64').toString() }),
    anyTag('scalar'),
    anyTag('sequence'),
    anyTag('mapping'),
  ],
});

// `json` lets the last of two equal keys win, as kubectl does.
const OPTIONS = { schema: SCHEMA, json: true, maxDepth: MAX_DEPTH + 2, maxTotalMergeKeys: 1_000_000 } as LoadOptions;

/** The documents in `text` that are not empty, read as kubectl reads them. Errors never quote the text. */
export function parseYaml(text: string, firstLine = (): number => 1): Value[] {
  let documents: Value[];
  try {
    documents = loadAll(text, null, OPTIONS) as Value[];
  } catch (error) {
    if (error instanceof YAMLException) throw syntaxError(error, firstLine());
    throw error;
  }
  checkExpansion(documents, text.length);
  // An alias must not share its node with the anchor, or changing one would change both.
  if (text.includes('&')) documents = documents.map(unshare);
  return documents.filter((document) => document !== null && document !== undefined);
}

function unshare(node: Value): Value {
  if (typeof node !== 'object' || node === null) return node;
  if (Array.isArray(node)) return node.map(unshare);
  return Object.fromEntries(Object.entries(node).map(([key, child]) => [key, unshare(child)]));
}

function syntaxError({ reason, mark }: YAMLException, firstLine: number): PurserError {
  if (reason.includes('maxDepth')) return tooDeep();
  if (reason.includes('maxTotalMergeKeys')) return tooManyAliases();
  // Some reasons go on to quote an alias or a tag, which may be part of a password.
  const safeReason = reason.replace(/ ?["!:][\s\S]*/, '');
  const line = mark ? ` at line ${mark.line + firstLine}` : '';
  return new PurserError('input', `invalid YAML${line}: ${safeReason}`, 'Correct the YAML there.');
}
