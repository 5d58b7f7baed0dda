import { expect, test } from 'vitest';
import { parseAutoJoin } from './auto-join.ts';

test.each([
  ['provider=aws  region = eu-west-1\n', { provider: 'aws', region: 'eu-west-1' }],
  ['a="x=y z" "b c"=""', { a: 'x=y z', 'b c': '' }],
  ['a="x"b=y', { a: 'x', b: 'y' }],
  [String.raw`a="\"\\\t\xc3\xa9\101\u00e9\U0001F600"`, { a: '"\\\téAé😀' }],
  [String.raw`a=b"c\d%20`, { a: String.raw`b"c\d%20` }],
  ['a=b\n  c=d', { a: 'b', c: 'd' }],
])('%j is read as go-discover reads it', (text, pairs) => {
  expect(Object.fromEntries(parseAutoJoin(text))).toEqual(pairs);
});

test.each([
  ['a=1 a=2', 'a repeated key'],
  ['a=1 b', 'no "="'],
  ['a=', 'no value'],
  ['a==', 'no value'],
  ['a=b=c', 'an unquoted "=" in a value at character 4'],
  ['a=b =c', 'no key'],
  ['a="b', 'an open quote'],
  ['a="b\nc"', 'an open quote'],
  ['a="\\', 'a bad escape'],
  ['a="\\q"', 'a bad escape'],
  ['a="\\ud800"', 'a bad escape'],
  ['a="\\UFFFFFFFF"', 'a bad escape'],
])('%j has %s', (text, problem) => {
  expect(() => parseAutoJoin(text)).toThrow(problem);
});
