import { expect, test } from 'vitest';
import { applicationWithSpec, renderedSources } from './application.ts';
import { blocksOf, chooseRenderer } from './renderer.ts';

test.each([
  [{}, 'helm', 'helm'],
  [{}, undefined, undefined],
  [{ helm: { releaseName: 'a' } }, 'kustomize', 'helm'],
  [{ helm: { parameters: [] } }, 'kustomize', 'kustomize'],
  [{ directory: { recurse: true } }, 'helm', 'files'],
  [{ directory: { recurse: false } }, 'helm', 'helm'],
  [{ plugin: {} }, 'helm', 'plugin'],
  [{ helm: { releaseName: 'a' }, plugin: {} }, 'helm', 'conflict'],
] as const)('%j in a folder of the type %s goes to %s', (source, inFolder, renderer) => {
  expect(chooseRenderer(blocksOf(source), inFolder)).toBe(renderer);
});

test.each([
  [{ source: { ref: 'a' } }, [{ ref: 'a' }]],
  [{ source: { path: 'a' }, sources: [{ chart: 'b' }, { ref: 'c' }, { repoURL: 'd' }] }, [{ chart: 'b' }]],
  [{ source: { path: 'a', targetRevision: 1.2, directory: 'b' } }, [{ path: 'a' }]],
  [{ source: [{ path: 'a' }] }, []],
])('of %j, Argo CD renders %j', (spec, sources) => {
  expect(renderedSources(applicationWithSpec({}, spec))).toEqual(sources);
});
