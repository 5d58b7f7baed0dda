import { expect, test } from 'vitest';
import { run } from './run.ts';

const options = { env: { PATH: process.env.PATH }, signal: new AbortController().signal };

test('arguments arrive as they are', async () => {
  const args = ['$(echo a)', '"b c" ; *', '', '-\\\n$1'];
  expect(String((await run('printf', ['%s|', ...args], options)).stdout)).toBe(`${args.join('|')}|`);
});

test("a program's own status 127 is a result", async () => {
  expect(await run('sh', ['-c', 'exit 127'], options)).toMatchObject({ ok: false });
});

test.each([
  ['no-such-program', [], 'cannot run no-such-program (ENOENT)'],
  [import.meta.filename, [], '(EACCES)'],
  ['true', ['a'.repeat(4_000_000)], 'too long'],
])('a program that cannot be started is an error: case %#', (program, args, message) =>
  expect(run(program, args, options)).rejects.toThrow(message),
);
