import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { parseYaml, parseYamlUntyped } from './parse.ts';

it.each([
  'k:\n  - -\n  - k: a\n',
  'rules:\n- verbs:\n  - get\n  - # none\n\n  # next\n- name: b\n  verbs:\n  - \n- name: c\n',
  '- -\n- |\n  a\n',
  '- a:\r\n    -\r\n- b\r\n',
  '- - - -\n  - a\n- b\n',
  '- |\n  text\n  -\n- >-\n  -\n- a\n  -\n- "b\n   -\n  - c"\n- -\n- d\n',
])('an empty item does not draw the next one into its list: %j', (text) => {
  expect(parseYaml(text)).toEqual([parse(text)]);
  expect(parseYamlUntyped(text)).toEqual(parse(text));
});
