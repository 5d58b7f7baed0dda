import { expect, it } from 'vitest';
import { parseScript } from './shell.ts';

it.each([
  ['a "b c" >d && E=f g\nh', ['a,b c &&', 'g ;', 'h ;'], true],
  ['{ a; b; } | c', ['a ;', 'b ;', ' |', 'c ;'], false],
  ['(a && b) | c', ['a &&', 'b |', 'c ;'], false],
  ['a=b; c', ['c ;'], false],
  ['a |& b', ['a |', 'b ;'], false],
  ['a |', ['a ;'], false],
  ["# it's\na \\\n b | # c\n d", ['a,b |', 'd ;'], true],
  ["a <<E | b\nit's | c\nE\nd", ['a |', 'b ;', 'd ;'], true],
  ['a "b | c', ['a,b | c ;'], false],
])('%j is flattened', (text, commands, isPlain) => {
  const script = parseScript(text);
  expect(script.lists[0]?.map(({ words, joiner }) => `${words.map((it) => it.text)} ${joiner}`)).toEqual(commands);
  expect(script.isPlain).toBe(isPlain);
});

it.each(['a "$(b \\$c last)"', 'a `b \\$c last`', 'a < <(b last)'])('offsets in %s are in the whole script', (text) => {
  expect(parseScript(text).substitutions[0]?.commands[0]?.words.at(-1)?.start).toBe(text.indexOf('last'));
});

it.each([
  ['a long script', 'a;'.repeat(70_000)],
  ['deep substitutions', `${'a "$('.repeat(2000)}${')"'.repeat(2000)}`],
  ['unclosed substitutions', '$('.repeat(2000)],
  ['deep subshells', `${'( '.repeat(20_000)}a${' )'.repeat(20_000)}`],
  ['deep functions', 'f() '.repeat(30_000)],
])('gives up on %s', (_what, text) => {
  const { isPlain, lists } = parseScript(text);
  expect(isPlain).toBe(false);
  expect(lists.flat().length).toBeLessThan(10);
});
