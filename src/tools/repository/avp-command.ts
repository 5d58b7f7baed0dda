// The arguments that an AVP plugin's shell script gives to Helm.
import { PurserError } from '../../lib/errors/error.ts';
import { scalars } from '../../lib/yaml/value.ts';
import type { AvpSetup, Definition } from './avp.ts';
import { AVP_PROGRAM, scriptOf } from './plugin-command.ts';
import type { Plugin } from './setup.ts';

/** An argument, or for `<(echo "$VARIABLE")` the text of the file. */
export type Word = string | { content: string };

export interface HelmCommand {
  /** What follows `helm template`. Build variables stand in it as Argo CD would expand them, and `$$` for `$`. */
  words: Word[];
  /** The names in `plugin.env` that the script reads. */
  used: Set<string>;
}

const SETTINGS_FLAG = String.raw`\s+(?:-[cs]|--config-path|--secret-name)[ =](?!-)\S+`;
const AVP_FLAGS = String.raw`(?:${SETTINGS_FLAG}|\s+--[\w-]+)*`;
const INTO_AVP = String.raw`(?:/[\w./-]*/)?${AVP_PROGRAM} generate${AVP_FLAGS}`;
const FETCH = String.raw`helm (?:dep\w* (?:build|up)|repo (?:add|up)|registry login)[^;&|\n]*(?:\|\| true *)?`;
/** Steps that change nothing but a chart's dependencies, which Purser fetches itself. */
const PREAMBLE = String.raw`(?:(?:set -[\w -]+|${FETCH})(?:;|&&|\n)\s*)*`;
const SCRIPTS = {
  files: String.raw`${INTO_AVP}\s+\./?`,
  kustomize: String.raw`kustomize build(?: \./?)?\s*\|\s*${INTO_AVP}\s+-`,
  helm: String.raw`helm template\s([^|;&\n\x60]*)\|\s*${INTO_AVP}\s+-`,
};
const WORD = /<\(echo "\$\{?ARGOCD_ENV_(\w+)\}?"\)|(?:"[^"]*"|[^\s"])+/g;
const ENV_VARIABLE = /\$ARGOCD_ENV_(\w+)|\$\{ARGOCD_ENV_(\w+)(?::-([^{}]*))?\}/g;

export function definitionOf(plugin: Plugin): Definition {
  const discovers = !plugin.isLegacy && [...scalars(plugin.spec.at('discover').value ?? null)].some(([, leaf]) => leaf);
  return { name: plugin.name, script: tidy(effectiveScript(plugin)), discovers };
}

/** A plugin's `generate`, after its `init` if that may change what is rendered. */
function effectiveScript({ spec }: Plugin): string {
  const [init, generate] = [scriptOf(spec.at('init')), scriptOf(spec.at('generate'))];
  return new RegExp(String.raw`^\n?${PREAMBLE}$`).test(`${tidy(init)}\n`) ? generate : `${init}\n${generate}`;
}

/** Whether the script names a file or a Secret with AVP's settings. */
export function namesSettings({ script = '' }: AvpSetup): boolean {
  const [, ...afterGenerate] = tidy(script).split(/\bgenerate\b/);
  return new RegExp(String.raw`(?<!\s)${SETTINGS_FLAG}`).test(afterGenerate.join(''));
}

/** Refuses a script that does more than AVP's manual shows. Returns Helm's arguments, if it runs Helm. */
export function checkScript({ type = 'files', script, isChained, rivals }: AvpSetup): string | undefined {
  if (rivals) throw ambiguous(rivals);
  if (isChained) throw unknownScript();
  if (script === undefined) return undefined;
  const match = new RegExp(`^${PREAMBLE}${SCRIPTS[type]}${AVP_FLAGS}$`).exec(tidy(script));
  if (match) return match[1];
  throw unknownScript();
}

/**
 * Expands the script as the shell does. An unquoted variable is split at white space, and nothing else happens to it:
 * quotes and backslashes in HELM_ARGS reach Helm. Without a definition, the script is taken to be that of AVP's manual.
 */
export function helmCommandOf(setup: AvpSetup, valueFor: (name: string) => string | undefined): HelmCommand {
  const used = new Set<string>();
  const read = (name: string): string => {
    used.add(name);
    return valueFor(name) ?? '';
  };
  const line = checkScript(setup) ?? usualArguments([...setup.env.keys()]);
  const words = [...line.matchAll(WORD)].flatMap(([word, fileVariable]): Word[] => {
    if (fileVariable) return [{ content: read(fileVariable) }];
    const rest = word.replace(ENV_VARIABLE, '').replace(/\$(\{(ARGOCD_APP|KUBE)_\w+\}|(ARGOCD_APP|KUBE)_\w+)/g, '');
    if (/[$'<>()*?]/.test(rest)) throw unknownScript();
    const expand = (text: string): string =>
      text.replace(ENV_VARIABLE, (_match, bare, braced, fallback = '') => read(bare ?? braced) || fallback);
    if (word.includes('"')) return [expand(word.replaceAll('"', ''))];
    return expand(word).match(/[^ \t\n]+/g) ?? [];
  });
  return { words, used };
}

/** Without comment lines and continued lines. */
function tidy(script: string): string {
  return script
    .replace(/(?<![^\n])[ \t]*#[^\n]*\n/g, '')
    .replaceAll('\\\n', ' ')
    .trim();
}

function usualArguments(names: readonly string[]): string {
  const spelling = (name: string): string => names.find((each) => each.toUpperCase() === name) ?? name;
  const values = `-f <(echo "$ARGOCD_ENV_${spelling('HELM_VALUES')}")`;
  return `$ARGOCD_APP_NAME --include-crds -n $ARGOCD_APP_NAMESPACE $ARGOCD_ENV_${spelling('HELM_ARGS')} ${values} .`;
}

function ambiguous(names: readonly string[]): PurserError {
  return names.length > 1
    ? new PurserError(
        'input',
        `the plugins ${names.join(' and ')} run different commands, and either may discover the source`,
        'Name the one that renders it today in plugin.name, and run again.',
      )
    : new PurserError(
        'input',
        `the paths define the plugin ${names[0]} more than once, with different commands`,
        "Give only the definition of this Application's Argo CD, and run again.",
      );
}

function unknownScript(): PurserError {
  return new PurserError(
    'input',
    "the plugin's `init` or `generate` does more than pipe Helm, Kustomize or a folder into argocd-vault-plugin",
    'Keep the plugin, and put Purser in the place of argocd-vault-plugin there: see docs/avp.md.',
  );
}
