import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import * as z from 'zod/mini';
import { SHARED_SETTINGS } from './overrides.ts';
import { settingsSchema } from './schema.ts';

type Schema = Record<string, never>;

/** The last column of the manual's tables, by key. */
const MEANINGS = new Map(
  [...readFileSync('docs/settings.md', 'utf8').matchAll(/^\| (`[^|]*)\|[^|]*\|(.*)\|$/gm)].flatMap(
    ([, keys, meaning]) =>
      [...keys.matchAll(/`(.+?)`/g)].map(([, key]) => [key, meaning.replace(/\[(.*?)\]\(.*?\)/g, '$1').trim()]),
  ),
);

/** The schema of each setting that has no settings below it, with its name in the manual. */
function leavesOf(schema: Schema, path = ''): [string, Schema][] {
  const { properties, items, additionalProperties, oneOf } = schema;
  const children = [
    ...Object.entries(properties ?? {}).map(([key, child]) => [child, `${path}.${key}`]),
    ...(oneOf ?? []).map((variant) => [variant, path]),
    ...(items?.properties ? [[items, `${path}[]`]] : []),
    ...(additionalProperties && path !== '.projects' ? [[additionalProperties, `${path}.NAME`]] : []),
  ];
  return children.length > 0 ? children.flatMap(([child, at]) => leavesOf(child, at)) : [[path.slice(1), schema]];
}

/** What an override may say: the same keys, none of them required. */
function asOverride(schema: Schema): Schema {
  const text = JSON.stringify(schema, (key, value) => (['required', 'description'].includes(key) ? undefined : value));
  return JSON.parse(text.replaceAll('"oneOf"', '"anyOf"'));
}

it('docs/settings.md describes every key of the schema, and no other', () => {
  const keys = leavesOf(z.toJSONSchema(settingsSchema)).map(([key]) => key);
  expect([...MEANINGS.keys()].sort()).toEqual([...new Set(keys)].sort());
});

it('settings.schema.json follows the schema and the manual; `npm run schema` writes it anew', async () => {
  const { $schema, ...schema } = JSON.parse(JSON.stringify(z.toJSONSchema(settingsSchema, { target: 'draft-7' })));
  for (const [key, leaf] of leavesOf(schema)) leaf.description = MEANINGS.get(key);
  const override = asOverride(schema);
  for (const path of SHARED_SETTINGS) {
    const holder = path.slice(0, -1).reduce((parent, key) => parent.properties[key], override);
    delete holder.properties[path.at(-1)];
  }
  schema.properties.projects.additionalProperties = override;

  const text = JSON.stringify({ $schema, title: "Purser's settings", ...schema }, null, 2);
  await expect(`${text}\n`).toMatchFileSnapshot('../../../settings.schema.json');
});
