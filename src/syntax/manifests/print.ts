import { formatYaml } from '../../lib/yaml/format.ts';
import { formatJson } from '../../lib/yaml/json.ts';
import type { Manifest } from './manifest.ts';

/** A YAML stream in which every document is followed by a separator, as argocd-vault-plugin prints it. */
export function printYaml(manifests: readonly Manifest[]): string {
  const documents = manifests.map((manifest) => manifest.text ?? formatYaml(manifest.root));
  return documents.map((text) => `${text}${text.endsWith('\n') ? '' : '\n'}---\n`).join('');
}

/** One `List`, as kubectl prints several objects. */
export function printJson(manifests: readonly Manifest[]): string {
  const items = manifests.flatMap((manifest) => manifest.objects);
  return `${formatJson({ apiVersion: 'v1', kind: 'List', items }, '  ')}\n`;
}
