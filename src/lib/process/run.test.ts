import { readFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { Scratch } from '../files/scratch.ts';
import { isRunning } from '../files/sweep.ts';
import { run } from './run.ts';

const options = { env: { PATH: '/usr/bin:/bin' }, signal: new AbortController().signal };

test('arguments arrive as they are', async () => {
  const args = ['$(echo a)', '"b c" ; *', '', '-\\\n$1'];
  expect(String((await run('printf', ['%s|', ...args], options)).stdout)).toBe(`${args.join('|')}|`);
});

test("a program's own status 127 is a result", async () => {
  expect(await run('sh', ['-c', 'exit 127'], options)).toMatchObject({ ok: false });
});

test('a program that is out of time is reaped before the error', async () => {
  using scratch = new Scratch();
  const [file, time] = [scratch.newPath('pid'), new AbortController()];
  // It takes a while to end a program that holds much memory.
  const script =
    'globalThis.held = Buffer.alloc(2e8, 1); fs.writeFileSync(process.argv[1], String(process.pid)); for (;;);';
  const result = run(process.execPath, ['-e', script, file], { ...options, signal: time.signal });
  const pid = await vi.waitFor(() => BigInt(readFileSync(file, 'utf8') || 'not yet'), 30_000);
  time.abort();
  await expect(result).rejects.toThrow('did not finish in time');
  expect(isRunning(Number(pid))).toBe(false);
});

test.each([
  ['no-such-program', [], 'cannot run no-such-program (ENOENT)'],
  [import.meta.filename, [], '(EACCES)'],
  ['true', ['a'.repeat(4_000_000)], 'too long'],
])('a program that cannot be started is an error: case %#', (program, args, message) =>
  expect(run(program, args, options)).rejects.toThrow(message),
);
