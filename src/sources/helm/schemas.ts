import type { Settings } from '../../config/schema.ts';
import { Failures, PurserError } from '../../errors/error.ts';
import { checkRemote } from '../../tenancy/policy.ts';
import { parseJson } from '../../yaml/json.ts';
import { checkExpansion } from '../../yaml/limits.ts';
import { decodeFile } from '../../yaml/text.ts';
import { scalars } from '../../yaml/value.ts';
import type { Chart } from './chart.ts';

const OUTWARD_REFERENCE =
  /"\$(?:dynamicR|recursiveR|r)ef"\s*:\s*"[^#]|"\$schema"\s*:\s*"(?!https?:\/\/json-schema\.org\/)|\\u00[2-7]/;

/** Helm follows a `$ref` in a values schema to any URL or file. */
export function checkSchemas(chart: Chart, settings: Settings): void {
  const failures = new Failures();
  for (const { name, path, content } of chart.files) {
    if (name !== 'values.schema.json' || !OUTWARD_REFERENCE.test(content.toString())) continue;
    const schema = parseJson(decodeFile(content)) ?? null;
    checkExpansion(schema, content.length);
    for (const [at, target] of scalars(schema)) {
      if (typeof target !== 'string' || !/^\$(ref|dynamicRef|recursiveRef|schema)$/.test(String(at.at(-1)))) continue;
      if (/^https?:\/\/json-schema\.org\/|^#|^$/.test(target)) continue;
      if (/^https?:/i.test(target)) failures.attempt(() => checkRemote(settings, target), path);
      else if (/^file:|^\/|\.\.|\/.*\.\w+(#|$)/i.test(target)) failures.add(outside(target), path);
    }
  }
  failures.throwIfAny();
}

function outside(target: string): PurserError {
  return new PurserError(
    'outside-repository',
    `the schema refers to the file ${target}`,
    'Inline it, or set skipSchemaValidation.',
  );
}
