import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fuzz, mutations, soup } from '../../../../test/support/fuzz.js';
import { lexActions } from './lex.ts';
import { rewriteTemplate } from './rewrite.ts';

const SAMPLES = [
  '{{ range tpl, $v := . }}{{ now }}{{ end }}',
  'a: {{ randAlpha 5 | quote }}\n{{- /* now }} */ -}}\nb: {{ printf "%s}}" (now | date `x\ny`) now.Year -}}',
  '{{ define "a" }}{{ range $k, $v := .list -}}\n{{ template "b" (tpl $v $) }}{{ else }}{{ $x := now }}{{ end }}{{ end }}',
  "{{ if eq (include .name .) '}' }}{{ 5 | randAlpha }}{{ end }}",
];
const WORDS = ['now', 'randAlpha', 'tpl', 'include', 'template', 'range', 'define', 'if', 'else', 'end'];
const PIECES = [
  ...' ()|"`\'\\\n.,$1',
  '{{',
  '}}',
  '{{- ',
  ' -}}',
  '/*',
  '*/',
  ':=',
  ...WORDS.map((word) => ` ${word} `),
];
const TEMPLATES = fc.oneof(
  soup(PIECES).map((text) => `{{${text}}}`),
  mutations(SAMPLES, PIECES),
);
const NAMES = new Set(['now', 'randAlpha', 'tpl']);

const rewrite = (text: string, isTraced = true) =>
  rewriteTemplate(text, lexActions(text) ?? [], {
    prefix: 'p',
    names: NAMES,
    ...(isTraced && { leadsToDraw: () => true }),
  });
const tokensOf = (text: string) => lexActions(text)?.flatMap(({ tokens }) => tokens);
const callsIn = (text: string) => tokensOf(text)?.filter((token) => token.type === 'word' && NAMES.has(token.text));
const outsideActions = (text: string) =>
  lexActions(text)
    ?.map(({ lead }) => lead)
    .join('');

test('tokens are the text at their places, in order', () =>
  fuzz(TEMPLATES, (text) => {
    let position = 0;
    for (const { start, end, text: token } of tokensOf(text) ?? []) {
      expect([start >= position, text.slice(start, end)]).toEqual([true, token]);
      position = end;
    }
  }));

test('rewriting takes every call, and keeps the lines and the text between actions', () =>
  fuzz(TEMPLATES, fc.boolean(), (text, isTraced) => {
    const calls = callsIn(text);
    const rewritten = rewrite(text, isTraced);
    if (!calls) return expect(rewritten.text).toBe(text);
    expect(rewritten.sites.filter(({ name }) => NAMES.has(name))).toHaveLength(calls.length);
    expect(callsIn(rewritten.text)).toEqual([]);
    expect(rewritten.text.split('\n')).toHaveLength(text.split('\n').length);
    expect(outsideActions(rewritten.text)).toBe(outsideActions(text));
  }));

test('a call is handed over where its command ends', () => {
  const { text } = rewrite('{{ print (randAlpha (add 1 (2 | int)) | upper) (tpl "a" .) }}', false);
  expect(text).toMatch(
    /^\{\{ print \(list \(add 1 \(2 \| int\)\) \| set .* \| upper\) \(list "a" \. \| dict .*"\) \}\}$/,
  );
});

test('endless nesting and an endless string are refused', () => {
  expect(() => lexActions(`{{ "${'€'.repeat(20_000_000)}" }}`)).toThrow('too long');
  expect(() => rewrite('{{ range . }}{{ now }}'.repeat(300))).toThrow('nested deeper than 200');
});
