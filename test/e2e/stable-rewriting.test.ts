// Rewriting changes nothing but the impure calls. The calls here have only one possible result, so the output must
// equal plain Helm's.
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { stableApps } from '../support/stable.js';
import { lacks } from '../support/tools.js';
import { parseObjects } from '../support/workspace.js';

const NAMES = ['now', 'keys', 'values', 'uuidv4', 'randAlphaNum', 'tpl', 'date', 'include', 'genCA'];
const name = fc.constantFrom(...NAMES);
const gap = fc.constantFrom(' ', '  ', '\n', '\t', '\r\n');
const noise = fc
  .array(fc.constantFrom(...NAMES, '}}', '-}}', '|', '(', ')', ' ', 'é', '😀', "'", '$'), { maxLength: 4 })
  .map((pieces) => pieces.join(''));

/** Actions and expressions that all yield text. */
const { body } = fc.letrec((tie) => ({
  operand: fc.oneof(
    { maxDepth: 4 },
    noise.map((text) => `"{{ ${text}\\" \\\\"`),
    noise.map((text) => `\`{{ ${text}"\n\\\``),
    name.map((each) => `$${each}`),
    name.map((each) => `$.Values.${each}`),
    name.map((each) => `($.Values).${each}`),
    fc.constant('now.Location.String'),
    fc.tuple(gap, tie('pipeline')).map(([space, inner]) => `(${space}${inner}${space})`),
  ),
  command: fc.oneof(
    { maxDepth: 4 },
    tie('operand'),
    fc.constantFrom(
      'randAlphaNum 0',
      '0 | randAscii',
      'randInt 7 8 | toString',
      'shuffle "aaa"',
      'len uuidv4 | toString',
      `print '"' '}' '\\'' -1.5e+3`,
      'date "2006" 86400',
      'kindOf now',
      'keys (dict "z" 1) (dict "a" 2)|toJson',
      'tpl "{{ randInt 3 4 }} {{ `now` }}" $',
      'include "drawn" $',
      'values (dict "a" nil) | toJson',
    ),
    tie('operand').map((key) => `keys (dict ${key} 1) | first`),
    tie('operand').map((value) => `dict "k" ${value} | values | first`),
    tie('operand').map((text) => `encryptAES "k" ${text} | decryptAES "k"`),
    fc.tuple(tie('operand'), gap, tie('operand')).map(([left, space, right]) => `print ${left}${space}${right}`),
    fc.tuple(tie('operand'), tie('operand')).map(([left, right]) => `or ${left} ${right}`),
  ),
  pipeline: fc
    .tuple(tie('command'), fc.constantFrom('', ' | upper', '|quote', ' | list | first'))
    .map((parts) => parts.join('')),
  piece: fc.oneof(
    { maxDepth: 3 },
    noise.map((text) => ` ${text} \n `),
    noise.map((text) => `{{/* {{ now }} " ${text} */}}`),
    noise.map((text) => ` {{- /* \`\n${text} */ -}} `),
    action(tie('pipeline')),
    action(fc.tuple(name, tie('pipeline')).map(([variable, value]) => `$${variable} = ${value}`)),
    action(tie('pipeline').map((value) => `template "drawn" ${value}`)),
    block(
      tie('pipeline').map((value) => `if ${value}`),
      tie('body'),
    ),
    block(
      tie('pipeline').map((value) => `with $now := ${value}`),
      tie('body'),
    ),
    block(
      fc.constantFrom(
        'range until 2',
        'range $i, $keys := keys (dict "k" 1)',
        'range $date := values (dict "k" "v")',
        'range $k, $v := $.Values.map',
        'range list',
      ),
      tie('body'),
    ),
  ),
  body: fc.array(tie('piece'), { minLength: 1, maxLength: 3 }).map((pieces) => pieces.join('')),
}));

function action(content) {
  return fc
    .tuple(fc.constantFrom('{{', '{{ ', ' {{- ', '{{-\n'), content, fc.constantFrom('}}', ' }}', ' -}} ', '\n-}}\n'))
    .map((parts) => parts.join(''));
}

function block(head, inner) {
  const parts = fc.tuple(action(head), inner, action(fc.constant('else')), inner, action(fc.constant('end')));
  return parts.map((pieces) => pieces.join(''));
}

describe.each(['helm', 'helm3'])('with %s', (helm) => {
  test.skipIf(lacks(helm))('a rewritten template writes what the original writes', async () => {
    const variables = NAMES.map((each) => `{{ $${each} := "variable ${each}" }}`).join('');
    const cases = fc.sample(body, { seed: helm === 'helm' ? 20261 : 20262, numRuns: 80 });
    const app = stableApps(onTestFinished)(
      {
        'values.yaml': {
          ...Object.fromEntries(NAMES.map((each) => [each, `field ${each}`])),
          map: { a: { name: 'x' }, b: null },
        },
        '_drawn.tpl': '{{ define "drawn" }}<{{ kindOf . }}{{ randInt 5 6 }}>{{ end }}',
        '_cases.tpl': cases.map((text, index) => `{{ define "case${index}" }}${variables}${text}{{ end }}`).join('\n'),
        'all.yaml': `kind: ConfigMap\napiVersion: v1\nmetadata: { name: all }\ndata:\n${cases.map((_, index) => `  case${index}: {{ include "case${index}" . | toJson }}\n`).join('')}`,
      },
      { helm, env: { TZ: 'UTC' } },
    );

    const native = await app.run('helm', ['template', 'app']);
    expect(native.stderr).toBe('');
    const expected = parseObjects(native.stdout)[0].data;
    expect(Object.keys(expected)).toHaveLength(cases.length);
    expect((await app.render()).data('all')).toEqual(expected);
    expect((await app.render()).data('all')).toEqual(expected);
  });
});
