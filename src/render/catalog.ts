import { statSync } from 'node:fs';
import { join } from 'node:path';
import { PurserError } from '../lib/errors/error.ts';
import type { Repository } from '../lib/files/repository.ts';
import { walkFiles } from '../lib/files/walk.ts';
import type { Source } from './source.ts';

/** The files that `kapitan refs --reveal --file PATH` prints: of a folder, the YAML files or else the JSON files. */
export function catalogSource(path: string, repository: Repository, notify: (text: string) => void): Source {
  const source = { type: 'files', path, recurse: true, otherFiles: 'refuse' } as const;
  if (!statSync(repository.confine(path), { throwIfNoEntry: false })?.isDirectory()) return source;

  const names = walkFiles(repository, path, { recurse: true, enterLinkedFolders: false });
  const yaml = names.filter((name) => /\.ya?ml$/.test(name));
  const json = names.filter((name) => name.endsWith('.json'));
  if (yaml.length > 0 && json.length > 0) notify(`passed over, as Kapitan does beside YAML files: ${json.join(', ')}`);
  if (yaml.length + json.length > 0) return { ...source, only: yaml.length > 0 ? yaml : json };

  const other = names.find((name) => statSync(join(path, name)).size > 0);
  if (other !== undefined) {
    const next = 'Purser reveals references only in manifests. Name them *.yaml, *.yml or *.json.';
    throw new PurserError('input', `${path} holds no YAML or JSON file, but holds ${other}`, next);
  }
  // A component that is switched off compiles to a folder with nothing but .gitkeep.
  notify(`${path} holds no manifests`);
  return { type: 'stream', name: path, content: Buffer.alloc(0) };
}
