// Shortens text that doctor quotes from someone's files, so that it shows nothing that may be a credential. To mask
// (lib/mask.ts) is to replace secrets whose values are known. Here a credential is only suspected, and where it ends
// cannot be told from its characters, so everything from its start is left out.
import { parseScript, shellIn } from '../../../syntax/shell.ts';
import { assignmentsIn, CREDENTIAL_HINT, credentialsIn, isCredentialSubstitute, PLAIN_NAME } from './detect.ts';

/** Stands for a value that stays as it is. */
export const ELIDED = '...';

/** Letters and digits, as in a password, and not as in a version, a path or an address. */
const MIXED = /^(?=.*\d)(?=.*[A-Za-z])(?!v?\d+\.\d)[^\s/$=]{8,}=*$/;
/** The login of a URL anywhere in a text. */
const URL_LOGIN = /(?<=:\/\/)(?!git@)(?:[^\s/@]{1,200}|[^\s/:]{0,200}:[^\s@]{1,200})@/;
const LOGIN = /auth|login|bearer|netrc|--user|\s-(?:s*u|p)/i;
/** These speak of a credential, and are none. */
const MERE_MENTION =
  /(?<![\\'])\$(?:[A-Z_][A-Z\d_]*\b|\{[A-Z_][A-Z\d_]*\})|--secret-name|--pass-credentials|helm secrets/g;

const HARMLESS_WORDS = new Set(
  `helm template dependency dep build update repo add registry login kustomize argocd-vault-plugin avp purser generate
  sh bash env exec export set pipefail errexit cd echo printf cat curl git exit true if then elif else fi for while do done
  . ./ - { } !`.split(/\s+/),
);
const FLAG_OR_VARIABLE = /^(-[a-z]|-[ceuox]{2,4}|--[a-z]+(-[a-z]+)*|"?\$(\{([A-Z_]+|rendered\d+)\}|[A-Z_]+)"?|2?>&\d)$/;
const KEYWORD_OR_REST_OF_LINE =
  /(?:if|then|elif|else|fi|for|in|while|until|do|done|esac|time|[{}!])(?![^\s|&;()])|[^\s|&;()\\].*/g;
const SUBSTITUTION = /^((?:\w+=)?"?[$<]\()(.*)(\)"?)$/s;

/** Cuts a path, a URL or a message at the first suspected credential: `db.password=a&b` gives `db.password=...`. */
export function elideText(text: string): string {
  const named = assignmentsIn(text).find(
    ({ names, value }) =>
      CREDENTIAL_HINT.test(names.join()) ||
      (MIXED.test(value) && !PLAIN_NAME.test(value) && !isCredentialSubstitute(value)),
  );
  const cut = Math.min(
    ...[named?.start, credentialsIn(text)[0], URL_LOGIN.exec(text)?.index].map((at) => at ?? Infinity),
  );
  return cut === Infinity ? text : text.slice(0, cut) + ELIDED;
}

/** A command as it is, unless it hints at a credential. Then it keeps only the words that are sure to be none. */
export function elideCommand(argv: readonly string[]): string[] {
  const line = argv.join(' ').replace(MERE_MENTION, '');
  if (!CREDENTIAL_HINT.test(line) && !LOGIN.test(line) && elideText(line) === line) return [...argv];
  const shell = shellIn(argv);
  return argv.map((word, index) => {
    if (index === shell?.scriptAt) return outlineOf(word);
    return index === shell?.at || isHarmless(word) ? word : ELIDED;
  });
}

/** The script with its operators and harmless words: `a=$(helm template --set b=c)` gives `a=$(helm template --set ...)`. */
function outlineOf(script: string, isInner = false): string {
  let [outline, position] = ['', 0];
  for (const { text: word, start, end } of parseScript(script).tokens.toSorted((a, b) => a.start - b.start)) {
    if (start < position) continue;
    const [, opening, inner, closing] = (isInner ? undefined : SUBSTITUTION.exec(word)) ?? [];
    outline += operatorsIn(script.slice(position, start));
    if (inner === undefined) outline += isHarmless(word) ? word : ELIDED;
    else outline += `${opening}${outlineOf(inner, true)}${closing}`;
    position = end;
  }
  return outline + operatorsIn(script.slice(position));
}

/** Keeps the operators and keywords between two words, and elides comments and the lines of here-documents. */
function operatorsIn(gap: string): string {
  return gap.replace(KEYWORD_OR_REST_OF_LINE, (text) => (isHarmless(text) ? text : ELIDED));
}

function isHarmless(word: string): boolean {
  return HARMLESS_WORDS.has(word) || FLAG_OR_VARIABLE.test(word);
}
