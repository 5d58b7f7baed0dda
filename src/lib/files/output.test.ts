import { chmodSync, linkSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeOutputFile } from './replace.ts';
import { Scratch } from './scratch.ts';

test('a new file is private, and an old one keeps its mode', () => {
  using scratch = new Scratch();
  const path = scratch.newPath('backup');
  writeOutputFile(path, 'one');
  expect(statSync(path).mode & 0o777).toBe(0o600);
  chmodSync(path, 0o640);
  writeOutputFile(path, 'two');
  expect([readFileSync(path, 'utf8'), statSync(path).mode & 0o777]).toEqual(['two', 0o640]);
});

test.each([linkSync, symlinkSync])('a link is written through: case %#', (link) => {
  using scratch = new Scratch();
  const [target, path] = [scratch.write('target', 'old'), scratch.newPath('link')];
  link(target, path);
  writeOutputFile(path, 'new');
  expect(readFileSync(target, 'utf8')).toBe('new');
});

test('a file that can have no draft beside it is written in place', () => {
  using scratch = new Scratch();
  const name = 'a'.repeat(250);
  writeFileSync(join(scratch.path, name), 'old');
  writeOutputFile(join(scratch.path, name), 'new');
  expect([readdirSync(scratch.path), readFileSync(join(scratch.path, name), 'utf8')]).toEqual([[name], 'new']);
});
