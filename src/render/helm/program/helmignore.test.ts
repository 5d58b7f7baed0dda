import { describe, expect, it } from 'vitest';
import { ignoredBy } from './helmignore.ts';

/** A path that ends in a slash is a folder. */
const isIgnored = (rules: string, path: string) => ignoredBy(rules)(path.replace(/\/$/, ''), path.endsWith('/'));

describe('ignoredBy', () => {
  it.each([
    ['*.tgz', 'charts/a.tgz'],
    ['# notes\r\n\r\ndocs/\r\n', 'a/docs/'],
    ['/dump', 'dump'],
    ['ci/?.yaml', 'ci/a.yaml'],
    ['a\n!a', 'a'],
  ])('finds that %j leaves out %s', (rules, path) => {
    expect(isIgnored(rules, path)).toBe(true);
  });

  it.each([
    ['docs/', 'docs'],
    ['/dump', 'a/dump'],
    ['ci/*', 'a/ci/b'],
    ['a*', 'ba'],
    ['a.b', 'axb'],
    ['a*b', 'a/b'],
    ['/', 'a/'],
    ['[a]', '[a]'],
    ['b\n\ufeffa', 'a'],
  ])('finds that %j keeps %s', (rules, path) => {
    expect(isIgnored(rules, path)).toBe(false);
  });
});
