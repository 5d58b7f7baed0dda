// The commands that a plugin's `init` or `generate` runs.
import { basename } from 'node:path';
import type { Place } from '../../repository/place.ts';
import { argvOf, type Shell, shellIn } from '../../repository/plugin-command.ts';
import { parseScript, type Script, type ShellCommand } from './parse.ts';

export interface Invocation extends Omit<Script, 'words'> {
  /** The program and its arguments. */
  texts: string[];
  /** Without one, there is a single command, and each word's `start` is its index in `texts`. */
  shell: Shell | undefined;
}

/** `place` is `init` or `generate`. */
export function invocationAt(place: Place): Invocation {
  return invocationOf(argvOf(place).map(({ value }) => String(value)));
}

export function invocationOf(texts: string[]): Invocation {
  const shell = shellIn(texts);
  if (shell) {
    const { lists, substitutions, processSubstitutions } = parseScript(texts[shell.scriptAt] as string);
    return { texts, lists, substitutions, processSubstitutions, shell };
  }
  const words = texts.map((text, start) => ({ text, start, end: start }));
  const lists = [[{ words, keywords: [], joiner: '', end: 0 }]];
  return { texts, lists, substitutions: [], processSubstitutions: [], shell };
}

/** The name of the program that `command` runs, and then its arguments. */
export function programLine({ words }: ShellCommand): string[] {
  const texts = words.map(({ text }) => text);
  const [program = '', ...args] = texts.slice(
    texts.findIndex((text) => !/^(exec|env|command|time|\w+=.*)$/.test(text)),
  );
  return [basename(program), ...args];
}
