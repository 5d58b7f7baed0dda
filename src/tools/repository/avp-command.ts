// Checks that an AVP plugin's script is one of those in AVP's manual, and finds the arguments that it gives to Helm.

import { PurserError } from '../../lib/errors/error.ts';
import { scalars } from '../../lib/yaml/value.ts';
import { parseScript, type ShellCommand, shellIn } from '../../syntax/shell.ts';
import type { AvpSource, PluginScript } from './avp.ts';
import type { Plugin } from './setup.ts';
import type { YamlNode } from './yaml-node.ts';

/** A word, or for `<(echo "$VARIABLE")` the text of the file. */
export type HelmArgument = string | { content: string };

export interface HelmCommand {
  /** What follows `helm template`. Build variables stand in it as Argo CD would expand them, and `$$` for `$`. */
  words: HelmArgument[];
  /** The names in `plugin.env` that the script reads. */
  used: Set<string>;
}

/** A pattern for the names under which argocd-vault-plugin, or Purser in its place, is run. */
export const AVP_PROGRAM = '(?:argocd-vault-plugin|avp|purser)';

const SETTINGS_FLAG = '(?:-[cs]|--config-path|--secret-name)';
const AVP_FLAGS = String.raw`(?: ${SETTINGS_FLAG}[ =](?!-)\S+| --[\w-]+)*`;
const avpReading = (input: string): RegExp =>
  new RegExp(String.raw`^(?:/[\w./-]*/)?${AVP_PROGRAM} generate${AVP_FLAGS} ${input}${AVP_FLAGS}$`);
/** For each type of source, the commands of the one pipeline that renders it. */
const PIPELINES = {
  files: [avpReading(String.raw`\./?`)],
  kustomize: [/^kustomize build( \.\/?)?$/, avpReading('-')],
  helm: [/^helm template( [^|;&\n`]*)?$/, avpReading('-')],
};
const SET_OPTIONS = /^set -[\w -]+$/;
const FETCH = /^helm (dep\w* (build|up)|repo (add|up)|registry login)[^;&|\n]*$/;
const VARIABLE_AS_FILE = /^<\(echo "\$\{?ARGOCD_ENV_(\w+)\}?"\)$/;
const ENV_VARIABLE = /\$ARGOCD_ENV_(\w+)|\$\{ARGOCD_ENV_(\w+)(?::-([^{}]*))?\}/g;

/** Its script is the plugin's `generate`, after its `init` if that may change what is rendered. */
export function definitionOf({ name, spec }: Plugin): PluginScript {
  const discovers = [...scalars(spec.at('discover').value ?? null)].some(([, leaf]) => leaf);
  const [init, generate] = [scriptOf(spec.at('init')), scriptOf(spec.at('generate'))];
  return { name, script: tidy(afterPreamble(init)?.length === 0 ? generate : `${init}\n${generate}`), discovers };
}

/** Whether the script names a file or a Secret with AVP's settings. */
export function namesSettings({ script = '' }: AvpSource): boolean {
  const pattern = new RegExp(` generate (.* )?${SETTINGS_FLAG}[ =]`);
  return parseScript(script).lists.some((list) => list.some((command) => pattern.test(lineOf(command))));
}

/** Refuses a script that does more than AVP's manual shows. Returns the pipeline that renders, if the script is known. */
export function checkScript({ type = 'files', script, isChained, rivals }: AvpSource): ShellCommand[] | undefined {
  if (rivals) throw ambiguous(rivals);
  if (isChained) throw unknownScript();
  if (script === undefined) return undefined;
  const [commands, patterns] = [afterPreamble(script), PIPELINES[type]];
  const isExpected = (command: ShellCommand, index: number): boolean =>
    command.joiner === (index < patterns.length - 1 ? '|' : ';') && (patterns[index] as RegExp).test(lineOf(command));
  if (commands?.length === patterns.length && commands.every(isExpected)) return commands;
  throw unknownScript();
}

/**
 * Expands the script as the shell does. An unquoted variable is split at white space, and nothing else happens to it:
 * quotes and backslashes in HELM_ARGS reach Helm. Without a definition, the script is taken to be that of AVP's manual.
 */
export function helmCommandOf(setup: AvpSource, valueFor: (name: string) => string | undefined): HelmCommand {
  const used = new Set<string>();
  const read = (name: string): string => {
    used.add(name);
    return valueFor(name) ?? '';
  };
  const [helm] = checkScript(setup) ?? afterPreamble(usualCommand([...setup.env.keys()])) ?? [];
  const words = (helm?.tokens.slice(2) ?? []).flatMap(({ text: word }): HelmArgument[] => {
    const [, fileVariable] = VARIABLE_AS_FILE.exec(word) ?? [];
    if (fileVariable) return [{ content: read(fileVariable) }];
    if (needsShell(word.replace(ENV_VARIABLE, '')) || hasEscape(word)) throw unknownScript();
    // Quotes in a default would be taken for those of the whole word, which then is not split.
    const fallbacks = [...word.matchAll(ENV_VARIABLE)].map(([, , , fallback = '']) => fallback);
    if (fallbacks.some((text) => text.includes('"') && /\s/.test(text))) throw unknownScript();
    const expand = (text: string): string =>
      text.replace(ENV_VARIABLE, (_match, bare, braced, fallback = '') => {
        const value = read(bare ?? braced);
        if (!value && needsShell(fallback)) throw unknownScript();
        return value || fallback;
      });
    if (word.includes('"')) return [expand(word.replaceAll('"', ''))];
    return expand(word).match(/[^ \t\n]+/g) ?? [];
  });
  return { words, used };
}

/** Whether the shell would do more to `text` than fill in build variables. */
function needsShell(text: string): boolean {
  return /[$'<>()*?]/.test(text.replace(/\$(\{(ARGOCD_APP|KUBE)_\w+\}|(ARGOCD_APP|KUBE)_\w+)/g, ''));
}

/** Whether the shell would remove a backslash. Between double quotes it leaves most, such as that of `"a\.b=c"`. */
function hasEscape(word: string): boolean {
  return word.split('"').some((part, index) => (index % 2 === 0 ? /\\/ : /\\([\\$]|$)/).test(part));
}

/**
 * The commands of a script after the first ones that only set options or fetch a chart's dependencies, which Purser
 * does itself. A fetch may end in `|| true`. Undefined if the script is more than a sequence of commands.
 */
function afterPreamble(script: string): ShellCommand[] | undefined {
  const { lists, isPlain } = parseScript(script);
  const [commands = []] = lists;
  const first = commands.findIndex((command, index) => {
    const line = lineOf(command);
    if (command.joiner === '||') return !FETCH.test(line) || lineOf(commands[index + 1]) !== 'true';
    const prepares = commands[index - 1]?.joiner === '||' || FETCH.test(line) || SET_OPTIONS.test(line);
    return !prepares || command.joiner === '|' || command.joiner === '&';
  });
  return isPlain ? commands.slice(first < 0 ? commands.length : first) : undefined;
}

/** The command as it is written, with one space between its words. */
function lineOf(command: ShellCommand | undefined): string {
  return command?.tokens.map(({ text }) => text).join(' ') ?? '';
}

/** Drops comment lines and joins continued lines, so that neither counts when scripts are searched or compared. */
function tidy(script: string): string {
  return script
    .replace(/(?<![^\n])[ \t]*#[^\n]*\n/g, '')
    .replaceAll('\\\n', ' ')
    .trim();
}

/** `names` are those in `plugin.env`, where HELM_ARGS and HELM_VALUES may be in lower case. */
function usualCommand(names: readonly string[]): string {
  const spelling = (name: string): string => names.find((each) => each.toUpperCase() === name) ?? name;
  const values = `-f <(echo "$ARGOCD_ENV_${spelling('HELM_VALUES')}")`;
  return `helm template $ARGOCD_APP_NAME --include-crds -n $ARGOCD_APP_NAMESPACE $ARGOCD_ENV_${spelling('HELM_ARGS')} ${values} .`;
}

function ambiguous(names: readonly string[]): PurserError {
  if (names.length > 1) {
    const message = `the plugins ${names.join(' and ')} run different commands, and either may discover the source`;
    return new PurserError('input', message, 'Name the one that renders it today in plugin.name, and run again.');
  }
  const message = `the paths define the plugin ${names[0]} more than once, with different commands`;
  return new PurserError('input', message, "Give only the definition of this Application's Argo CD, and run again.");
}

function unknownScript(): PurserError {
  return new PurserError(
    'input',
    "the plugin's `init` or `generate` does more than pipe Helm, Kustomize or a folder into argocd-vault-plugin",
    'Keep the plugin, and put Purser in the place of argocd-vault-plugin there: see docs/avp.md.',
  );
}

/** The `command` and `args` of a plugin's `init` or `generate`, which Argo CD joins and runs without a shell. */
export function argvOf(step: YamlNode): YamlNode[] {
  return [...step.items('command'), ...step.items('args')];
}

/** The script, or the command as one line. */
export function scriptOf(step: YamlNode): string {
  const words = argvOf(step).map(({ value }) => String(value));
  const shell = shellIn(words);
  return shell ? (words[shell.scriptAt] as string) : words.join(' ');
}
