// What is wrong with a plugin's command, and the command with all of it put right.
import { applyOptions, scriptOf } from '../../applications/plugin-command.ts';
import { type Invocation, programLine } from './invocation.ts';
import type { ShellCommand, Word } from './parse.ts';

export interface Fault {
  id: 'pipe-hides-failure' | 'ignored-failure' | 'needs-bash' | 'generate-input';
  message: string;
  /** In the script; without a shell, the index of the argument. */
  offset: number;
  /** The option that the shell needs. */
  option?: 'pipefail' | 'errexit';
  edits?: Word[];
}

const CANNOT_FAIL = /^(echo|printf|env|printenv|true|:)$/;
const RENDERER =
  /^(helm( secrets)? template|kustomize build|kubectl kustomize|helmfile|jsonnet|ytt|(argocd-vault-plugin|avp|purser) )/;
const CONDITION = /^(if|elif|while|until)$/;
const BLOCK_END = /^(else|elif|fi|done|esac|\})$/;
const GENERATOR = /(^|\/)(argocd-vault-plugin|avp|purser)$/;
const TAKES_VALUE = /^(-c|-s|--config-path|--secret-name|--config|--project|--repo-root)$/;

export function faultsOf(invocation: Invocation): Fault[] {
  const { lists, processSubstitutions, shell } = invocation;
  const readsStatus = scriptOf(invocation.place).includes('$?');
  const faults: Fault[] = [];
  const [substitution] = processSubstitutions;
  if (substitution !== undefined && /^(da)?sh$/.test(shell?.name ?? '')) {
    faults.push({ id: 'needs-bash', message: `it uses <(...) under ${shell?.name}`, offset: substitution });
  }

  // A substitution has the options of the script where it stands.
  const commands = lists.flatMap((list) => list.map((command, index) => ({ command, index, list })));
  const options = new Set(shell?.options);
  for (const { command, index, list } of commands.sort((a, b) => a.command.end - b.command.end)) {
    const [program, ...args] = programLine(command);
    if (program === 'set') applyOptions(args, options);
    const found = [
      options.has('pipefail') ? undefined : hiddenByPipe(list, index),
      list === lists[0] ? ignoredFailure(list, index, readsStatus || options.has('errexit')) : undefined,
      wrongInput(command, list[index - 1]?.joiner === '|'),
    ];
    faults.push(...found.filter((fault) => fault !== undefined));
  }
  return faults.filter((fault, index) => fault.edits || faults.findIndex(({ id }) => id === fault.id) === index);
}

function hiddenByPipe(list: ShellCommand[], index: number): Fault | undefined {
  const command = list[index] as ShellCommand;
  const [program = ''] = programLine(command);
  if (command.joiner !== '|' || CANNOT_FAIL.test(program) || isCondition(list, index)) return undefined;
  const message = `a failure of ${nameOf(command)} is lost in a pipe without pipefail`;
  return { id: 'pipe-hides-failure', message, offset: command.words[0]?.start ?? command.end, option: 'pipefail' };
}

/** Looks at the last command of a pipeline that renders. */
function ignoredFailure(list: ShellCommand[], index: number, isChecked: boolean): Fault | undefined {
  const [command, next] = [list[index] as ShellCommand, list[index + 1]];
  const renderer = pipelineUpTo(list, index).find((each) => RENDERER.test(programLine(each).join(' ')));
  if (!renderer || !next || isCondition(list, index)) return undefined;
  const fault = { id: 'ignored-failure', offset: renderer.words[0]?.start ?? 0 } as const;
  const following = programLine(next).join(' ');

  const goesOn = next.joiner !== '&&' && programLine(list[index + 2] ?? next)[0] !== 'exit';
  if (command.joiner === '||' && /^(true|:|exit 0|echo\b.*)$/s.test(following) && goesOn) {
    const message = `a failure of ${nameOf(renderer)} is turned into success by ||`;
    return { ...fault, message, edits: [{ start: command.end, end: next.end, text: '' }] };
  }
  const isLast = BLOCK_END.test(next.keywords[0] ?? '') || following === 'exit';
  if (command.joiner !== ';' || isChecked || isLast) return undefined;
  return { ...fault, message: `the script goes on after a failure of ${nameOf(renderer)}`, option: 'errexit' };
}

/** argocd-vault-plugin reads its first path and passes over the rest. */
function wrongInput({ words }: ShellCommand, isPiped: boolean): Fault | undefined {
  const at = words.findIndex(({ text }, index) => GENERATOR.test(text) && words[index + 1]?.text === 'generate');
  const args = at < 0 ? [] : words.slice(at + 2);
  const inputs = args.filter(
    ({ text }, index) => /^(-$|[^-$])/.test(text) && !TAKES_VALUE.test(args[index - 1]?.text ?? ''),
  );
  const [dashes, paths] = [inputs.filter(({ text }) => text === '-'), inputs.filter(({ text }) => text !== '-')];
  const [path] = paths;
  if (!path || (dashes.length === 0 && (!isPiped || path.text === '/dev/stdin'))) return undefined;
  const isBoth = dashes.length > 0;
  return {
    id: 'generate-input',
    message: isBoth ? 'generate is given both a path and -' : 'generate is given a path, and never reads the pipe',
    offset: path.start,
    edits: (isPiped ? paths : dashes).map((word) => ({ ...word, text: !isBoth && word === path ? '-' : '' })),
  };
}

function pipelineUpTo(list: ShellCommand[], index: number): ShellCommand[] {
  let first = index;
  while (list[first - 1]?.joiner === '|') first--;
  return list.slice(first, index + 1);
}

function isCondition(list: ShellCommand[], index: number): boolean {
  let first = index;
  while (/^(\|\|?|&&)$/.test(list[first - 1]?.joiner ?? '')) first--;
  return list[first]?.keywords.some((keyword) => CONDITION.test(keyword)) ?? false;
}

function nameOf(command: ShellCommand): string {
  const [program = ''] = programLine(command);
  return /^[\w.-]{1,40}$/.test(program) ? program : 'a command';
}

/** `command` and `args` as one list, without any of `faults`. */
export function corrected({ argv, shell }: Invocation, faults: readonly Fault[]): string[] {
  const texts = argv.map(({ value }) => String(value));
  const edits = faults.flatMap((fault) => fault.edits ?? []).sort((a, b) => b.start - a.start);
  if (!shell) return texts.filter((_, index) => !edits.some(({ start }) => start === index));

  let script = texts[shell.scriptAt] as string;
  for (const { start, end, text } of edits) {
    const before = script.slice(0, start);
    script = (text ? before : before.trimEnd()) + text + script.slice(end);
  }
  const options = faults.flatMap(({ option }) => (option ? [option] : []));
  for (const option of options) script = script.replaceAll(`set +o ${option}`, `set -o ${option}`);
  const needsBash = options.includes('pipefail') || faults.some(({ id }) => id === 'needs-bash');
  return texts
    .with(shell.scriptAt, script)
    .toSpliced(
      shell.at,
      1,
      needsBash && /^(da)?sh$/.test(shell.name) ? 'bash' : (texts[shell.at] as string),
      ...options.flatMap((option) => ['-o', option]),
    );
}
