// The MAC covers values in the order of the file, and a JavaScript object moves keys such as "443" to the front.
// So this reads with `yaml`, which can keep the order, and by YAML 1.2, as SOPS does.
import { parseAllDocuments } from 'yaml';
import { PurserError } from '../../lib/errors/error.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';
import { textAt, type Value, valueAt } from '../../lib/yaml/value.ts';
import { isSopsDotenv, parseDotenv } from './dotenv.ts';

export type Tree = null | boolean | number | bigint | string | Buffer | Tree[] | Map<string, Tree>;

/** The documents of a YAML, JSON or dotenv file that SOPS wrote, and its metadata apart. */
export function parseSopsFile(text: string): { documents: Tree[]; metadata: Value } {
  if (isSopsDotenv(text)) {
    const { variables, metadata } = parseDotenv(text);
    return { documents: [variables], metadata };
  }
  // This first reading also applies the limits on nesting and aliases.
  const metadata = valueAt(parseYaml(text)[0], 'sops');
  const parsed = parseAllDocuments(text, { intAsBigInt: true, logLevel: 'silent', uniqueKeys: false });
  if (!metadata || !textAt(metadata, 'mac') || parsed.some((document) => document.errors.length > 0)) {
    throw new PurserError(
      'input',
      'this is not a YAML, JSON or dotenv file encrypted by SOPS',
      'Encrypt it: sops encrypt --age RECIPIENT FILE',
    );
  }
  const documents = parsed.map((document): Tree => document.toJS({ mapAsMap: true, maxAliasCount: -1 }));
  for (const document of documents) if (document instanceof Map) document.delete('sops');
  return { documents, metadata };
}
