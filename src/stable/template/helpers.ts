// The templates that rewritten calls go through. `lookup` is the only way out of a template, so it carries the
// questions. `include` returns only text, so each helper is given a map, and leaves its result there under `out`.
import { DATE_FUNCTIONS, DRAWING_FUNCTIONS, IMPURE_NAMES, type Nature } from './functions.ts';

export const HELPERS_PATH = 'templates/_purser.tpl';
export const CHANNEL = 'purser/v1';

const NAMING_KEYS = ['name', 'username', 'user', 'userName', 'login', 'id', 'key', 'host', 'email'];
const RESTORE_TYPE: Partial<Record<Nature, string>> = {
  number: 'int .value',
  time: 'toDate "2006-01-02T15:04:05.999999999Z07:00" .value',
  certificate: 'buildCustomCert (b64enc .value.Cert) (b64enc .value.Key)',
};

const send = (question: string): string =>
  `lookup "${CHANNEL}" "Call" "" (${question} | toJson | b64enc | replace "/" "_")`;
const define = (name: string, ...actions: string[]): string =>
  [`define "purser.${name}"`, ...actions, 'end'].map((action) => `{{${action}}}`).join('');
const argument = (index: number): string => `(index .args ${index})`;
const allArguments = (arity: number): string[] => Array.from({ length: arity }, (_, index) => argument(index));
const checkArity = (arity: number): string[] => [
  `if ne (len .args) ${arity}`,
  'fail "wrong number of arguments"',
  'end',
];
const ask = (op: string, more = ''): string =>
  send(`dict "op" "${op}" "site" .site "where" (include "purser.where" .) ${more}`);

/** The chart that is running, and a name for the entry of each `range` around the call. A mere position has none. */
const WHERE = [
  define(
    'where',
    'if kindIs "map" .root',
    'if kindIs "map" .root.Template',
    '.root.Template.BasePath',
    'end',
    'end',
    'range .entries',
    'with include "purser.entry" .',
    '" "',
    'sha256sum .',
    'end',
    'end',
  ),
  define(
    'entry',
    '$key := index . 0',
    '$item := index . 1',
    'if kindIs "string" $key',
    '$key',
    'else if has (kindOf $item) (list "string" "float64" "int64")',
    '$item',
    'else if typeIs "map[string]interface {}" $item',
    `with coalesce ${NAMING_KEYS.map((key) => `$item.${key}`).join(' ')}`,
    'toJson .',
    'else',
    'range $item',
    'if kindIs "string" .',
    'quote .',
    'end',
    'end',
    'end',
    'end',
  ),
];

function drawing(name: string, arity: number, nature: Nature): string {
  const real = [name, ...allArguments(arity)].join(' ');
  const recorded = [
    `$answer := ${ask('draw', '"args" (toJson .args | sha256sum)')}`,
    'if not (hasKey $answer "value")',
    `$answer = ${send(`dict "op" "report" "site" .site "value" (${real})`)}`,
    'end',
    '$box := .',
    'with $answer',
    `$_ := set $box "out" (${RESTORE_TYPE[nature] ?? '.value'})`,
    'end',
  ];
  // durationRound reads the clock only when it is given a time.
  const body =
    name === 'durationRound'
      ? [`if typeIs "time.Time" ${argument(0)}`, ...recorded, 'else', `$_ := set . "out" (${real})`, 'end']
      : recorded;
  return define(name, ...checkArity(arity), ...body);
}

function dating(name: string, arity: number, dateAt: number): string {
  return define(
    name,
    ...checkArity(arity),
    `$date := ${argument(dateAt)}`,
    'if not (has (typeOf $date) (list "time.Time" "*time.Time" "int" "int32" "int64"))',
    '$clock := set (omit . "args") "args" list',
    'include "purser.now" $clock',
    '$date = $clock.out',
    'end',
    `$_ := set . "out" (${[name, ...allArguments(arity).with(dateAt, '$date')].join(' ')})`,
  );
}

const ORDERING = [
  define(
    'keys',
    '$all := list',
    'range .args',
    '$all = concat $all (keys . | sortAlpha)',
    'end',
    '$_ := set . "out" (toStrings ($all | default list))',
  ),
  define(
    'values',
    ...checkArity(1),
    `$map := ${argument(0)}`,
    '$all := list',
    'range keys $map | sortAlpha',
    '$all = append $all (index $map .)',
    'end',
    '$_ := set . "out" $all',
  ),
];

const TRACING = [
  define('mark', `$_ := ${ask('mark')}`),
  define('include', ...checkArity(2), 'include "purser.mark" .', `include ${argument(0)} ${argument(1)}`),
  define(
    'tpl',
    ...checkArity(2),
    `$text := ${argument(0)}`,
    `if and (contains "{{" $text) (regexMatch \`\\b(${[...IMPURE_NAMES, 'tpl'].join('|')})\\b\` $text)`,
    `$text = (${ask('rewrite', '"text" (b64enc $text)')}).value | b64dec`,
    'end',
    `tpl $text ${argument(1)}`,
  ),
];

/** The helper file. Helm parses it at every run and copies it at every `tpl`, so it holds only what `names` need. */
export function helperTemplates(names: ReadonlySet<string>): string {
  // A template string may call anything.
  const isNeeded = (name: string): boolean => names.has(name) || names.has('tpl');
  const dates = [...DATE_FUNCTIONS].filter(([name]) => isNeeded(name));
  const draws = [...DRAWING_FUNCTIONS].filter(([name]) => isNeeded(name) || (name === 'now' && dates.length > 0));
  return [
    ...WHERE,
    ...ORDERING,
    ...(['tpl', 'include', 'mark'].some(isNeeded) ? TRACING : []),
    ...draws.map(([name, { arity, nature }]) => drawing(name, arity, nature)),
    ...dates.map(([name, { arity, dateAt }]) => dating(name, arity, dateAt)),
  ].join('\n');
}
