// `.argocd-source.yaml`, by which a repository changes the source that renders it. Argo CD Image Updater writes these.

import { Failures } from '../lib/errors/error.ts';
import { readInput } from '../lib/files/read.ts';
import type { Repository } from '../lib/files/repository.ts';
import { parseYaml } from '../lib/yaml/parse.ts';
import { decodeFile } from '../lib/yaml/text.ts';
import type { Value } from '../lib/yaml/value.ts';
import { isMap, mapAt, mapValues, valueAt } from '../lib/yaml/value.ts';
import type { Block } from './renderer.ts';
import { BLOCKS } from './renderer.ts';

/** The blocks of a source that choose and set its renderer, as JSON. */
export type SourceBlocks = Partial<Record<Block, Value>>;

/** `blocks` with the overrides in the application's folder merged in: first the general file, then the application's own. */
export function withSourceOverrides(blocks: SourceBlocks, repository: Repository, application: string): SourceBlocks {
  const merged = { ...blocks };
  for (const name of ['.argocd-source.yaml', `.argocd-source-${application}.yaml`]) {
    const failures = new Failures();
    const bytes = readInput(repository.locate(name), name);
    const patch = bytes && failures.attempt(() => parseYaml(decodeFile(bytes))[0], name);
    failures.throwIfAny();
    for (const block of BLOCKS.filter((each) => isMap(valueAt(patch, each)))) {
      const before = mapAt(merged[block]);
      // Argo CD decodes the result over the old source, so a null takes no field of a block away.
      merged[block] = { ...before, ...mapAt(mergePatch(before, mapAt(patch, block))) };
    }
  }
  return merged;
}

/** RFC 7386: maps merge, a null removes, and all else replaces. */
function mergePatch(target: Value | undefined, patch: Value): Value {
  if (!isMap(patch)) return patch;
  const merged = { ...mapAt(target), ...mapValues(patch, (value, key) => mergePatch(valueAt(target, key), value)) };
  return Object.fromEntries(Object.entries(merged).filter(([key]) => valueAt(patch, key) !== null));
}
