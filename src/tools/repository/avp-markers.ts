// Whether a source's files hold placeholders of argocd-vault-plugin.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { KUSTOMIZATION_FILES } from '../../argocd/renderer.ts';
import { Failures } from '../../lib/errors/error.ts';
import { readInput } from '../../lib/files/read.ts';
import type { Repository } from '../../lib/files/repository.ts';
import { walkFiles } from '../../lib/files/walk.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import { listAt } from '../../lib/yaml/value.ts';

/** What the discovery rule of AVP's stock plugin looks for. */
const MARKER = /<path:|avp\.kubernetes\.io\//;

/** In the source's folder, or in what its kustomization takes from elsewhere in the checkout. */
export function holdsPlaceholders(repository: Repository): boolean {
  const paths = new Set([repository.directory]);
  for (const path of paths) {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (stats?.isFile() && isMarked(path)) return true;
    if (!stats?.isDirectory()) continue;
    const names = walkFiles(repository, path, { recurse: true, enterLinkedFolders: false });
    if (names.some((name) => /\.(ya?ml|json)$/.test(name) && isMarked(join(path, name)))) return true;
    for (const input of kustomizeInputs(repository, path)) paths.add(input);
  }
  return false;
}

function isMarked(file: string): boolean {
  return MARKER.test(readInput(file)?.toString() ?? '');
}

/** What cannot be read, or lies outside the checkout, is left for Kustomize to complain of. */
function kustomizeInputs(repository: Repository, folder: string): string[] {
  const failures = new Failures();
  const locate = (name: unknown): string | undefined =>
    failures.attempt(() => repository.confine(join(folder, `${name}`)));
  const [bytes] = KUSTOMIZATION_FILES.flatMap((name) => locate(name) ?? []).flatMap((file) => readInput(file) ?? []);
  const [kustomization] = (bytes && failures.attempt(() => parseYaml(decodeFile(bytes)))) ?? [];
  return ['resources', 'bases', 'components']
    .flatMap((key) => listAt(kustomization, key))
    .flatMap((name) => locate(name) ?? []);
}
