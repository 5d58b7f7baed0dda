// Text that is built to make each parser work hard. A shape is a start, a piece that is repeated, and an end.

import { matchesPattern } from '../../src/access/projects/policy.ts';
import { replaceVariables } from '../../src/argocd/build-variables.ts';
import { argoCdCheckout } from '../../src/argocd/checkout.ts';
import { assignments } from '../../src/cli/flag-values.ts';
import { PurserError } from '../../src/lib/errors/error.ts';
import { parseJsonStream } from '../../src/lib/yaml/json.ts';
import { typePlainScalar } from '../../src/lib/yaml/scalars.ts';
import { skimYaml } from '../../src/lib/yaml/skim.ts';
import { explainHelmError, helmFailed } from '../../src/render/helm/errors.ts';
import { normalizeParameters, parseParameterName, withValueAt } from '../../src/render/helm/parameters.ts';
import { lexActions } from '../../src/render/stable/template/lex.ts';
import { purityOf } from '../../src/render/stable/template/purity.ts';
import { rewriteTemplate } from '../../src/render/stable/template/rewrite.ts';
import { withEmbeddingChecks } from '../../src/serve/gateway/response/embedding.ts';
import { Message } from '../../src/serve/grpc/message.ts';
import { StatusError } from '../../src/serve/grpc/status.ts';
import { parseDotenv } from '../../src/stores/sops/dotenv.ts';
import { reasonOf } from '../../src/stores/vault/api.ts';
import { readDocuments } from '../../src/syntax/manifests/read.ts';
import { parseJsonPath } from '../../src/syntax/references/jsonpath.ts';
import { foundIn } from '../../src/syntax/references/reference.ts';
import { scan } from '../../src/syntax/references/scan.ts';
import { parseAutoJoin } from '../../src/tools/consul/discovery/auto-join.ts';
import { credentialsIn, isCredential } from '../../src/tools/doctor/credentials/detect.ts';
import { elideCommand, elideText } from '../../src/tools/doctor/credentials/elide.ts';
import { corrected, faultsOf } from '../../src/tools/doctor/shell/faults.ts';
import { invocationOf } from '../../src/tools/doctor/shell/invocation.ts';
import { checkScript } from '../../src/tools/repository/avp-command.ts';

/** Whether `error` is how a parser says no. */
export function isRefusal(error: unknown): boolean {
  return error instanceof AggregateError
    ? error.errors.every(isRefusal)
    : error instanceof PurserError || error instanceof StatusError;
}

type Shape = (count: number) => string;

const flood =
  (piece: string, start = '', end = ''): Shape =>
  (count) =>
    start + piece.repeat(count) + end;
const floods = (pieces: string[], start = '', end = '') => pieces.map((piece) => flood(piece, start, end));
const nest =
  (open: string, middle: string, close: string, start = '', end = ''): Shape =>
  (count) =>
    start + open.repeat(count) + middle + close.repeat(count) + end;

const REFERENCE = 'ref+vault://a#/b+';

function rewrite(text: string): unknown {
  const options = { prefix: 'a', names: new Set(['now']), leadsToDraw: () => true };
  return rewriteTemplate(text, lexActions(text) ?? [], options);
}

function checkEmbedding(text: string): void {
  for (const { reference } of foundIn(withEmbeddingChecks(scan(text, { avp: {} }) ?? []))) {
    if ('modifiers' in reference) reference.modifiers.at(-1)?.apply('value');
  }
}

export const PARSERS: Record<string, [parse: (text: string) => unknown, shapes: Shape[]]> = {
  references: [
    (text) => [{ avp: {} }, { avp: { path: 'a' } }, { avp: {}, isKapitanOnly: true }].map((how) => scan(text, how)),
    [
      ...floods([' ', '<', '<path:', '<path:a#b', '< path ', 'ref+', 'ref+a://', '?{', '?{vaultkv:a|'], '', REFERENCE),
      ...floods(['%25', '&amp;', '\\', '"', 'QUFB', `${'Ab'.repeat(32)}\n`, REFERENCE], 'ref%', REFERENCE),
      ...floods([',', '?', '#', 'a'], 'ref+a://', 'b'),
      ...floods([' ', '|'], '<path:a#b'),
      ...floods(['a', ':'], '?{vaultkv:'),
      flood('a', '?{vaultkv:a|'),
      flood(`"${REFERENCE}",`, '[', '1]'),
    ],
  ],
  JSONPath: [
    parseJsonPath,
    [...floods(['.a', '.', ' ', '[0]', '[?(@', '0'], '{', '!'), ...floods(['{range .a}', '{.a}']), flood('1,', '{[')],
  ],
  'Go templates': [
    rewrite,
    [
      ...floods(['{{', '{{/*', '{{ now }}', '{{ if now }}', '{{ define "a" }}{{ now }}', '{{ range . }}{{ now }}']),
      ...floods([' ', 'now ', 'now | ', '(now ', '"', 'a'], '{{ ', ' }}'),
      ...floods(['a', '\\"'], '{{ "', '" }}'),
      nest('(now ', '', ')', '{{ ', ' }}'),
      (count) => `${'a'.repeat(count * 4)}{{${' now'.repeat(count)} }}`,
    ],
  ],
  "a chart's purity": [(text) => purityOf([], [text]), floods(['{{', '{{"', '{{`', '}{{'])],
  protobuf: [
    (text) => Message.parse(Buffer.from(text, 'latin1')).with(2, 'a').message(1),
    [...floods(['\x08\x01', '\x0a\x00', '\x0a\x02\x08\x01', '\x0b', '\xff']), nest('\x0b', '', '\x0c')],
  ],
  'the YAML skimmer': [
    skimYaml,
    ['a: ', 'a: "', "a: '", 'a: [', 'a: |\n b', 'a: b\n c', ''].flatMap((start) =>
      floods(['\n', 'a:', 'a ', 'a#', '- ', "''", '\n a', 'a,', '\na: b'], start, ': : ]\n]'),
    ),
  ],
  'YAML and JSON streams': [
    (text) => [parseJsonStream(text), readDocuments(text, 'a')],
    [...floods(['---\n', '--- ', '---\nkind: a\n', '{}', '[', '"', '\\"', '1234567890123456 ']), nest('[', '', ']')],
  ],
  'YAML scalars': [typePlainScalar, [...floods(['1', '_', '0'], '1', 'x'), flood('_1', '.1', 'x')]],
  dotenv: [parseDotenv, floods(['a', '=', '\n', 'a=b\n', '#', 'sops_age__list_0', '\\n'], 'sops_', '=')],
  '--set': [(text) => assignments([text]), floods(['a', ',', ',a', ',a=', ',a={', ',a={}b', '\\', ',\\,', '}'], 'a={')],
  "Helm parameters' names": [
    (text) => withValueAt({}, parseParameterName(text), 1),
    floods(['a', 'a.', '[0]', '[', '\\.', '[1']),
  ],
  "Helm parameters' lists": [
    (text) => normalizeParameters({ parameters: text.split(' ').map((value, at) => ({ name: `a${at}`, value })) }),
    [flood('a '), flood(`${REFERENCE},`, '{', '}')],
  ],
  "Argo CD's variables": [(text) => replaceVariables(text, () => ''), floods(['$', '${', '${a', '$a'])],
  "Helm's messages": [
    (text) => [helmFailed(text), explainHelmError(text, { output: '' }, { files: [] }, [])],
    floods(['a', ' ', '\n', 'a/', 'charts/', 'a/templates/'], 'Error: ', '!'),
  ],
  "Vault's messages": [(text) => reasonOf({ json: { errors: [text] } }), floods(['1', ' '])],
  'text around a reference': [
    checkEmbedding,
    [...floods(['- ', ' ', " '", 'a: '], '', `\r${REFERENCE}`), flood(`${REFERENCE} `), flood(`a: ${REFERENCE}\n`)],
  ],
  "a source's path": [(text) => argoCdCheckout({ ARGOCD_APP_SOURCE_PATH: text }, '/'), floods(['/', 'a/'], 'a', 'a')],
  "the operator's patterns": [(text) => matchesPattern('*/*/*#/user', text), floods(['/', 'a/'])],
  'auto-join strings': [
    parseAutoJoin,
    [
      ...floods([' ', 'a', '\\\\', '\\x41'], 'a="', '"'),
      (count) => Array.from({ length: count }, (_, at) => `k${at}=v`).join(' '),
    ],
  ],
  "plugins' shell scripts": [
    (text) => {
      const invocation = invocationOf(['sh', '-c', text]);
      return corrected(invocation, faultsOf(invocation));
    },
    floods(
      [
        'a ',
        'a;',
        'helm template | ',
        'helm template || true; ',
        'a && ',
        '$(',
        '$(a) ',
        'a=$(helm template); ',
        'echo $(helm template); ',
        'echo $(helm template) | ',
        '"',
        '<<a\n',
        'a=b ',
        '{ ',
      ],
      '',
      'a',
    ),
  ],
  "AVP's commands": [
    (script) => checkScript({ type: 'helm', isDiscovered: false, env: new Map(), script }),
    [
      ...floods([' ', 'set -e; ', 'helm dep build || true; ', 'helm dep build;\n'], '', '!'),
      ...floods([' ', ' -s a', ' --a', ' --config-path a'], 'helm template . | argocd-vault-plugin generate', '!'),
    ],
  ],
  'the search for credentials': [
    (text) =>
      [['password'], ['secretKey'], ['salt'], ['secret']]
        .map((names) => isCredential(names, text))
        .concat(
          credentialsIn(text).length > 0,
          elideText(text) === text,
          elideCommand(['sh', '-c', text]).includes(text),
        ),
    floods(
      [
        'a',
        '1',
        'a1',
        'a-',
        ' ',
        '{{',
        '$(',
        '__',
        '/a',
        'a://',
        'password=a1 ',
        'password=a1\n',
        'key=',
        'a=',
        'https://',
        'a="',
        'login ',
        'echo a ',
        'Bearer ',
      ],
      'key=',
      '!',
    ),
  ],
};
