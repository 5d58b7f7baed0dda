import { expect, it } from 'vitest';
import { parseScript } from './shell.ts';

it.each([
  ['a "b c" >d && E=f g\nh', ['a,b c &&', 'g ;', 'h ;'], true],
  ['{ a; b; } | c', ['a ;', 'b ;', ' |', 'c ;'], false],
  ['(a && b) | c', ['a &&', 'b |', 'c ;'], false],
  ['a=b; c', ['c ;'], false],
  ['a |& b', ['a |', 'b ;'], false],
  ['a |', ['a ;'], false],
])('%j is flattened', (text, commands, isPlain) => {
  const script = parseScript(text);
  expect(script.lists[0]?.map(({ words, joiner }) => `${words.map((it) => it.text)} ${joiner}`)).toEqual(commands);
  expect(script.isPlain).toBe(isPlain);
});

it.each(['a "$(b \\$c last)"', 'a `b \\$c last`', 'a < <(b last)'])('offsets in %s are in the whole script', (text) => {
  expect(parseScript(text).substitutions[0]?.commands[0]?.words.at(-1)?.start).toBe(text.indexOf('last'));
});
