// Stay on js-yaml 4: version 5 refuses loose YAML that kubectl accepts.
import { FAILSAFE_SCHEMA, type LoadOptions, loadAll, type Schema, Type, YAMLException } from 'js-yaml';
import { PurserError } from '../errors/error.ts';
import { markEmptyItems } from './empty-items.ts';
import { checkExpansion, MAX_DEPTH, tooDeep, tooManyAliases } from './limits.ts';
import { applyMerges, newMergeMark } from './merge.ts';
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
const MERGE = new Type(`${TAG}merge-in-place`, {
  kind: 'scalar',
  resolve: (text) => text === '<<',
  construct: newMergeMark,
});
const SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [scalarType('typed', (value) => typeof value !== 'string'), MERGE],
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
const OPTIONS = { json: true, maxDepth: MAX_DEPTH + 2, maxTotalMergeKeys: 1_000_000 } as LoadOptions;

/** The documents in `text` that are not empty, read as kubectl reads them. Errors never quote the text. */
export function parseYaml(text: string, firstLine = (): number => 1): Value[] {
  return load(text, SCHEMA, firstLine);
}

/** The first document, with every scalar as it was written: a password `yes` or `0123` stays that text. */
export function parseYamlUntyped(text: string): Value | undefined {
  return load(text, FAILSAFE_SCHEMA.extend({ implicit: [MERGE], explicit: [anyTag('scalar')] }), () => 1)[0];
}

/** What `parseYaml` hands to js-yaml for a `text` that it accepts. It has the same lines. */
export function asParsed(text: string): string {
  return markEmptyItems(text, { ...OPTIONS, schema: SCHEMA });
}

/** Reads `text`, which comes from `asParsed`, and tells `listener` where each node opens and closes. */
export function traceYaml(text: string, listener: NonNullable<LoadOptions['listener']>): void {
  loadAll(text, null, { ...OPTIONS, schema: SCHEMA, listener });
}

function load(text: string, schema: Schema, firstLine: () => number): Value[] {
  let documents: Value[];
  try {
    const options = { ...OPTIONS, schema };
    documents = loadAll(markEmptyItems(text, options), null, options) as Value[];
  } catch (error) {
    if (error instanceof YAMLException) throw syntaxError(error, firstLine());
    throw error;
  }
  checkExpansion(documents, text.length);
  if (text.includes('&') || text.includes('<<')) documents = documents.map(applyMerges);
  return documents.filter((document) => document !== null && document !== undefined);
}

function syntaxError({ reason, mark }: YAMLException, firstLine: number): PurserError {
  if (reason.includes('maxDepth')) return tooDeep();
  if (reason.includes('maxTotalMergeKeys')) return tooManyAliases();
  // Some reasons go on to quote an alias or a tag, which may be part of a password.
  const safeReason = reason.replace(/ ?["!:][\s\S]*/, '');
  const line = mark ? ` at line ${mark.line + firstLine}` : '';
  return new PurserError('input', `invalid YAML${line}: ${safeReason}`, 'Correct the YAML there.');
}
