// Helm follows a `$ref` in a values schema to any URL or file, and takes a relative one from the root of the disk.

import { checkRemote } from '../../../access/projects/policy.ts';
import type { Settings } from '../../../access/settings/schema.ts';
import { Failures, PurserError } from '../../../lib/errors/error.ts';
import { parseJson } from '../../../lib/yaml/json.ts';
import { checkExpansion } from '../../../lib/yaml/limits.ts';
import { decodeFile } from '../../../lib/yaml/text.ts';
import { isMap, mapAt, textAt, type Value } from '../../../lib/yaml/value.ts';
import type { Chart } from './chart.ts';

const OWN_URL = 'file:///values.schema.json';
const LINKS = ['$ref', '$dynamicRef', '$recursiveRef', '$schema'];
const BUILT_IN = /^urn:|^https?:\/\/json-schema\.org\/(draft-0[467]\/|draft\/20\d\d-\d\d\/)?(schema|meta\/[a-z-]+)$/;
const MAY_LEAD_OUTWARD =
  /"\$(?:dynamicR|recursiveR|r)ef"\s*:\s*"[^#]|"\$schema"\s*:\s*"(?!https?:\/\/json-schema\.org\/[\w/-]*schema#?")|\\u00[2-7]/;

export function checkSchemas(chart: Chart, settings: Settings): void {
  const failures = new Failures();
  for (const { name, path, content } of chart.files) {
    if (name !== 'values.schema.json' || !MAY_LEAD_OUTWARD.test(content.toString())) continue;
    const schema = parseJson(decodeFile(content)) ?? null;
    checkExpansion(schema, content.length);
    for (const url of new Set(loadedBy(schema))) {
      if (/^https?:/.test(url)) failures.attempt(() => checkRemote(settings, url), path);
      else failures.add(outside(url), path);
    }
  }
  failures.throwIfAny();
}

/** The documents that Helm may load for `schema`. Where it depends on the draft whether an id counts, both ways. */
function loadedBy(schema: Value): string[] {
  const root = absolute(certainId(schema, schema) ?? '', OWN_URL);
  const sections = isOldDraft(schema) ? ['definitions'] : ['definitions', '$defs'];
  const bundled = sections
    .flatMap((section) => Object.values(mapAt(schema, section)))
    .map((part) => absolute(certainId(part, schema) ?? '', root));
  const inside = new Set([OWN_URL, root, ...bundled]);

  const visit = (node: Value, outer: string[]): string[] => {
    if (Array.isArray(node)) return node.flatMap((item) => visit(item, outer));
    if (!isMap(node)) return [];
    const ids = ['$id', 'id'].flatMap((key) => textAt(node, key) ?? []);
    const bases = [...new Set([...outer, ...ids.map((id) => absolute(id, outer.at(-1) ?? root))])];
    const targets = LINKS.flatMap((key) => {
      const link = textAt(node, key);
      const urls = link && !link.startsWith('#') ? bases.map((base) => absolute(link, base)) : [];
      return urls.filter((url) => !BUILT_IN.test(url) && (key === '$schema' || !inside.has(url)));
    });
    return [...targets, ...Object.values(node).flatMap((child) => visit(child, bases))];
  };
  return visit(schema, [root]);
}

/** Draft 4 knows no `$id`, and up to draft 7 it is void beside a `$ref`. */
function certainId(part: Value, schema: Value): string | undefined {
  const isVoid = [part, schema].some(
    (each) => textAt(each, '$schema')?.includes('draft-04') || (isOldDraft(each) && textAt(part, '$ref') !== undefined),
  );
  return isVoid ? undefined : textAt(part, '$id');
}

function isOldDraft(schema: Value): boolean {
  return textAt(schema, '$schema')?.includes('draft-0') ?? false;
}

function absolute(link: string, base: string): string {
  return (URL.canParse(link, base) ? new URL(link, base).href : link).replace(/#.*/s, '');
}

function outside(url: string): PurserError {
  const next = 'Put what it refers to into values.schema.json, or set skipSchemaValidation.';
  return new PurserError('outside-repository', `the schema makes Helm read ${url}`, next);
}
