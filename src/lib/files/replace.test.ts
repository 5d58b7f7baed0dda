import { lstatSync, mkdirSync, readdirSync, readFileSync, symlinkSync, utimesSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { replaceFile } from './replace.ts';
import { Scratch } from './scratch.ts';

test("a link in the draft's place is not written through", () => {
  using scratch = new Scratch();
  const [path, other] = [scratch.write('app', 'old'), scratch.write('other', 'other')];
  symlinkSync(other, join(scratch.path, `.purser-draft-${process.pid}-${basename(path)}`));
  replaceFile(path, 'new');
  expect([readFileSync(path, 'utf8'), readFileSync(other, 'utf8')]).toEqual(['new', 'other']);
  expect(lstatSync(path).isFile()).toBe(true);
});

test('a last check that fails leaves the old content, and no draft', () => {
  using scratch = new Scratch();
  const path = scratch.write('app', 'old');
  const lastCheck = () => {
    expect(readdirSync(scratch.path)).toHaveLength(2);
    throw new Error('changed');
  };
  expect(() => replaceFile(path, 'new', undefined, lastCheck)).toThrow('changed');
  expect([readdirSync(scratch.path), readFileSync(path, 'utf8')]).toEqual([[basename(path)], 'old']);
});

test("what is merely named like a draft is the user's", () => {
  using scratch = new Scratch();
  const notes = join(scratch.path, '.purser-draft-notes');
  mkdirSync(notes);
  utimesSync(notes, 0, 0);
  replaceFile(scratch.newPath('app'), 'new');
  expect(readdirSync(scratch.path)).toContain('.purser-draft-notes');
});
