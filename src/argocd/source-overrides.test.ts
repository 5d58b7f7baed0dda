import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { Repository } from '../lib/files/repository.ts';
import { writeWithFolders } from '../lib/files/scratch.ts';
import { type SourceBlocks, withSourceOverrides } from './source-overrides.ts';

const GENERAL = '.argocd-source.yaml';

function merged(blocks: SourceBlocks, files: Record<string, string>): SourceBlocks {
  const folder = mkdtempSync(join(tmpdir(), 'purser-overrides-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) writeWithFolders(join(folder, name), Buffer.from(text));
  return withSourceOverrides(blocks, new Repository(folder, folder), 'shop');
}

describe('withSourceOverrides', () => {
  it("applies the general file, then the application's own, and no other's", () => {
    const files = {
      [GENERAL]: 'helm: { releaseName: general, namespace: general }',
      '.argocd-source-shop.yaml': 'helm: { releaseName: own }',
      '.argocd-source-other.yaml': 'helm: { skipTests: true }',
    };

    expect(merged({ helm: { skipCrds: true } }, files)).toEqual({
      helm: { skipCrds: true, releaseName: 'own', namespace: 'general' },
    });
  });

  it.each<[string, SourceBlocks, string, SourceBlocks]>([
    ['adds a block', {}, 'plugin: { name: purser }', { plugin: { name: 'purser' } }],
    [
      'replaces a list',
      { helm: { valueFiles: ['a', 'b'] } },
      'helm: { valueFiles: [c] }',
      { helm: { valueFiles: ['c'] } },
    ],
    [
      'keeps a field that is null',
      { helm: { releaseName: 'a' } },
      'helm: { releaseName: null }',
      { helm: { releaseName: 'a' } },
    ],
    [
      'merges valuesObject, where a null removes and case counts',
      { helm: { valuesObject: { a: 1, b: { c: 2 } } } },
      'helm: { valuesObject: { a: null, B: 1, b: { d: 3 } } }',
      { helm: { valuesObject: { B: 1, b: { c: 2, d: 3 } } } },
    ],
    [
      'reads names in any case, and passes over unknown ones',
      {},
      '{ path: x, Helm: { future: 1, parameters: [{ name: a, value: b, forcestring: true, note: c }] } }',
      { helm: { parameters: [{ name: 'a', value: 'b', forceString: true }] } },
    ],
    [
      'decodes an entry over the one in its place',
      { helm: { parameters: [{ name: 'a', value: '1', forceString: true }, { name: 'b' }] } },
      'helm: { parameters: [{ name: c, value: "2" }] }',
      { helm: { parameters: [{ name: 'c', value: '2', forceString: true }] } },
    ],
  ])('%s', (_what, blocks, override, expected) => {
    expect(merged(blocks, { [GENERAL]: override })).toEqual(expected);
  });

  it('passes over a folder of that name, and refuses a file that does not parse', () => {
    expect(merged({ helm: {} }, { [`${GENERAL}/file`]: '' })).toEqual({ helm: {} });
    expect(() => merged({}, { [GENERAL]: 'helm: [' })).toThrow();
  });
});
