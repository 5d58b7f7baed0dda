// A `valuesObject` as the text that a plugin's parameter holds.
import { isDeepStrictEqual } from 'node:util';
import { parseDocument, type Scalar, visit } from 'yaml';
import { Failures } from '../../lib/errors/error.ts';
import { formatYaml } from '../../lib/yaml/format.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';
import type { Value } from '../../lib/yaml/value.ts';
import { refusal } from './edit.ts';

/** `written` is kept, with its comments, if it means `values` by itself. */
export function valuesText(values: Value, written: string | undefined, isTemplate: boolean): string {
  const standsAlone = isDeepStrictEqual(
    new Failures().attempt(() => parseYaml(written ?? '')),
    [values],
  );
  // Inside a string, an ApplicationSet would evaluate a comment too.
  const isKept = written !== undefined && standsAlone && !(isTemplate && /(^|\s)#.*\{\{/.test(written));
  const text = isKept ? written : formatYaml(values);
  return isTemplate ? quoteActions(text) : text;
}

/** The ApplicationSet will fill in text that is then read as YAML. Between single quotes, it stays a string. */
function quoteActions(text: string): string {
  const templated: Scalar.Parsed[] = [];
  visit(parseDocument(text, { uniqueKeys: false, logLevel: 'silent' }), {
    Scalar(_key, node) {
      if (String(node.value).includes('{{') && node.type !== 'BLOCK_LITERAL') templated.push(node as Scalar.Parsed);
    },
  });
  return templated.reduceRight((result, { value, range: [start, end] }) => {
    const scalar = String(value);
    if (/\p{Cc}/u.test(scalar) || scalar.match(/\{\{.*?\}\}/g)?.some((action) => action.includes("'"))) {
      throw refusal(
        'a templated value in valuesObject has a line break or a single quote, so it cannot be put into YAML text',
        'Write it as a `|` block, or use --to gateway, which leaves valuesObject as it is.',
      );
    }
    const lineBreak = /\n*$/.exec(text.slice(start, end))?.[0];
    return `${result.slice(0, start)}'${scalar.replaceAll("'", "''")}'${lineBreak}${result.slice(end)}`;
  }, text);
}
