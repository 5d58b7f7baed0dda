import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { report } from './report.ts';

test('the troubleshooting page explains every error code', () => {
  const [, union] = /type ErrorCode =([^;]+);/.exec(readFileSync('src/errors/error.ts', 'utf8'));
  const documented = readFileSync('docs/troubleshooting.md', 'utf8').match(/(?<=^\| `)[\w-]+/gm);
  expect(documented).toEqual([...union.match(/[\w-]+/g), 'system', 'internal']);
});

test('an unexpected error is reported without its message, which may quote a value', () => {
  const text = report(new SyntaxError('Unexpected token in\n    at hunter2'));
  expect(text).toContain('error[internal]: unexpected SyntaxError');
  expect(text).not.toContain('hunter2');
});
