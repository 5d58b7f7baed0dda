// Text that is safe to print. Where a credential ends cannot be told from its characters, so no attempt is made.
import { shellIn } from '../../repository/plugin-command.ts';
import { parseScript } from '../shell/parse.ts';
import { assignmentsIn, credentialsIn, HINT, isStandIn, NAME } from './detect.ts';

/** Stands for a value that stays as it is. */
export const ELIDED = '...';

/** Letters and digits, as in a password, and not as in a version, a path or an address. */
const MIXED = /^(?=.*\d)(?=.*[A-Za-z])(?!v?\d+\.\d)[^\s/$=]{8,}=*$/;
const URL_LOGIN = /(?<=:\/\/)(?!git@)(?:[^\s/@]{1,200}|[^\s/:]{0,200}:[^\s@]{1,200})@/;
const LOGIN = /auth|login|bearer|netrc|--user|\s-(?:s*u|p)/i;
/** These speak of a credential, and are none. */
const MERE_MENTION =
  /(?<![\\'])\$(?:[A-Z_][A-Z\d_]*\b|\{[A-Z_][A-Z\d_]*\})|--secret-name|--pass-credentials|helm secrets/g;

const VOCABULARY = new Set(
  `helm template dependency dep build update repo add registry login kustomize argocd-vault-plugin avp purser generate
  sh bash env exec export set pipefail errexit cd echo printf cat curl git exit true if then elif else fi for while do done
  . ./ - { } !`.split(/\s+/),
);
const FLAG_OR_VARIABLE = /^(-[a-z]|-[ceuox]{2,4}|--[a-z]+(-[a-z]+)*|"?\$(\{([A-Z_]+|rendered\d+)\}|[A-Z_]+)"?|2?>&\d)$/;
const SUBSTITUTION = /^((?:\w+=)?"?[$<]\()(.*)(\)"?)$/s;

/** A path, a URL or a message, cut where something is named like a credential or looks like one. */
export function withoutCredentials(text: string): string {
  const named = assignmentsIn(text).find(
    ({ names, value }) => HINT.test(names.join()) || (MIXED.test(value) && !NAME.test(value) && !isStandIn(value)),
  );
  const cut = Math.min(
    ...[named?.start, credentialsIn(text)[0], URL_LOGIN.exec(text)?.index].map((at) => at ?? Infinity),
  );
  return cut === Infinity ? text : text.slice(0, cut) + ELIDED;
}

/** A command as it is, unless it hints at a credential. Then it keeps only the words that are sure to be none. */
export function withoutCredentialsIn(argv: readonly string[]): string[] {
  const line = argv.join(' ').replace(MERE_MENTION, '');
  if (!HINT.test(line) && !LOGIN.test(line) && withoutCredentials(line) === line) return [...argv];
  const shell = shellIn(argv);
  return argv.map((word, index) => {
    if (index === shell?.scriptAt) return outlineOf(word);
    return index === shell?.at || isHarmless(word) ? word : ELIDED;
  });
}

function outlineOf(script: string, isInner = false): string {
  let [outline, position] = ['', 0];
  for (const { start, end } of parseScript(script).words.toSorted((a, b) => a.start - b.start)) {
    if (start < position) continue;
    const word = script.slice(start, end);
    const [, opening, inner, closing] = (isInner ? undefined : SUBSTITUTION.exec(word)) ?? [];
    outline += operatorsIn(script.slice(position, start));
    if (inner === undefined) outline += isHarmless(word) ? word : ELIDED;
    else outline += `${opening}${outlineOf(inner, true)}${closing}`;
    position = end;
  }
  return outline + operatorsIn(script.slice(position));
}

/** Between words there are also comments and here-documents. */
function operatorsIn(gap: string): string {
  return gap.replace(/[^\s|&;()\\].*/g, ELIDED);
}

function isHarmless(word: string): boolean {
  return VOCABULARY.has(word) || FLAG_OR_VARIABLE.test(word);
}
