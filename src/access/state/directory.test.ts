import { mkdtempSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, it, vi } from 'vitest';
import { DirectoryState } from './directory.ts';

vi.mock('node:fs', async (original) => {
  const fs = await original<typeof import('node:fs')>();
  return { ...fs, readFileSync: vi.fn(fs.readFileSync) };
});

const root = mkdtempSync(join(tmpdir(), 'purser-state-'));
const state = new DirectoryState(root);
const keyOf = (application: string) => ({ kind: 'ledger', project: 'red', application }) as const;
afterAll(() => rmSync(root, { recursive: true }));

it('writes and deletes only at the version that was read', async () => {
  const key = keyOf('swap');
  expect(await state.compareAndSwap(key, undefined, 'one')).toBe(true);
  expect(await state.compareAndSwap(key, undefined, 'lost')).toBe(false);
  const { version } = await state.get(key);
  expect(await state.compareAndSwap(key, version, 'two')).toBe(true);
  expect(await state.compareAndSwap(key, version, 'lost')).toBe(false);
  expect(await state.delete(key, version)).toBe(false);
  expect((await state.get(key)).text).toBe('two');
  expect(readdirSync(state.describe(key))).toEqual(['2.json']);
});

it('passes over what a killed writer left', async () => {
  const key = keyOf('killed');
  await state.compareAndSwap(key, undefined, 'one');
  writeFileSync(join(state.describe(key), 'draft-1'), 'hal');
  const { text, version } = await state.get(key);
  expect(text).toBe('one');
  expect(await state.compareAndSwap(key, version, 'two')).toBe(true);
});

it('never returns what a stalled writer put under a number that had been cleared away', async () => {
  const key = keyOf('stalled');
  await state.compareAndSwap(key, undefined, 'one');
  vi.mocked(readFileSync).mockImplementationOnce((...args) => {
    writeFileSync(join(state.describe(key), '2.json'), 'two');
    writeFileSync(join(state.describe(key), '1.json'), 'never accepted');
    return readFileSync(...args);
  });
  expect((await state.get(key)).text).toBe('two');
});

it('keeps names inside its folder, and similar ones apart', () => {
  const paths = ['../x', '__x', 'X', 'x'].map((name) => state.describe(keyOf(name)));
  expect(new Set(paths).size).toBe(4);
  for (const path of paths) expect(path.slice(root.length)).toMatch(/^\/ledger-red-[a-z0-9-]+$/);
});

it('clears an old draft although its process id is in use again, and keeps a fresh one', async () => {
  const key = keyOf('drafts');
  await state.compareAndSwap(key, undefined, 'one');
  const [old, fresh] = ['abcdef12', '99999999'].map(
    (start) => `draft-${process.pid}-${start}-0000-4000-8000-000000000000`,
  );
  for (const name of [old, fresh]) writeFileSync(join(state.describe(key), name), 'secret');
  utimesSync(join(state.describe(key), old), 0, 0);
  await state.get(key);
  expect(readdirSync(state.describe(key)).filter((name) => name.startsWith('draft-'))).toEqual([fresh]);
});
