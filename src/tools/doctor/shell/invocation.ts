// The commands that a plugin's `init` or `generate` runs.
import { basename } from 'node:path';
import { parseScript, type Script, type Shell, type ShellCommand, shellIn } from '../../../syntax/shell.ts';
import { argvOf } from '../../repository/avp-command.ts';
import type { YamlNode } from '../../repository/yaml-node.ts';

export interface Invocation extends Pick<Script, 'lists' | 'substitutions'> {
  /** The program and its arguments. */
  argv: string[];
  /** Without one, there is a single command, and each word's `start` is its index in `argv`. */
  shell: Shell | undefined;
}

/** `place` is `init` or `generate`. */
export function invocationAt(place: YamlNode): Invocation {
  return invocationOf(argvOf(place).map(({ value }) => String(value)));
}

export function invocationOf(argv: string[]): Invocation {
  const shell = shellIn(argv);
  if (shell) return { ...parseScript(argv[shell.scriptAt] as string), argv, shell };
  const words = argv.map((text, start) => ({ text, start, end: start }));
  return { lists: [[{ words, tokens: words, joiner: ';', end: 0 }]], substitutions: [], argv, shell };
}

/** The name of the program that `command` runs, and then its arguments: `env A=b /bin/helm x` gives `helm`, `x`. */
export function programLine({ words }: ShellCommand): string[] {
  const texts = words.map(({ text }) => text);
  const [program = '', ...args] = texts.slice(
    texts.findIndex((text) => !/^(exec|env|command|time|\w+=.*)$/.test(text)),
  );
  return [basename(program), ...args];
}
