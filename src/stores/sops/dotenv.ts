import type { ValueMap } from '../../lib/yaml/value.ts';

const METADATA_PREFIX = 'sops_';

export function isSopsDotenv(text: string): boolean {
  return /^sops_mac=ENC\[/m.test(text);
}

/** The variables of a dotenv file that SOPS wrote, in their order, and the metadata that it flattened among them. */
export function parseDotenv(text: string): { variables: Map<string, string>; metadata: ValueMap } {
  const variables = new Map<string, string>();
  const flat = new Map<string, string>();
  for (const [, name = '', value = ''] of text.matchAll(/(?<![^\n])([^#=\n][^=\n]*)=([^\n]*)/g)) {
    const unescaped = value.replaceAll('\\n', '\n');
    if (name.startsWith(METADATA_PREFIX)) flat.set(name.slice(METADATA_PREFIX.length), unescaped);
    else variables.set(name, unescaped);
  }
  const age = [...flat].filter(([name]) => /age__list_\d+__map_enc$/.test(name)).map(([, enc]) => ({ enc }));
  const isSplit = [...flat.keys()].some((name) => name.startsWith('key_groups__list_1__'));
  const metadata = {
    ...Object.fromEntries(flat),
    mac_only_encrypted: flat.get('mac_only_encrypted') === 'true',
    key_groups: isSplit ? [{ age }, { age: [] }] : [{ age }],
  };
  return { variables, metadata };
}
