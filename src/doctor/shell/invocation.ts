// The commands that a plugin's `init` or `generate` runs.
import { basename } from 'node:path';
import type { Place } from '../../applications/place.ts';
import { argvOf, type Shell, shellIn } from '../../applications/plugin-command.ts';
import { parseScript, type Script, type ShellCommand } from './parse.ts';

export interface Invocation extends Script {
  /** `init` or `generate`. */
  place: Place;
  argv: Place[];
  /** Without one, there is a single command, and each word's `start` is its index in `argv`. */
  shell: Shell | undefined;
}

export function invocationAt(place: Place): Invocation {
  const argv = argvOf(place);
  const texts = argv.map(({ value }) => String(value));
  const shell = shellIn(texts);
  if (shell) {
    const { lists, processSubstitutions } = parseScript(texts[shell.scriptAt] as string);
    return { place, argv, lists, processSubstitutions, shell };
  }
  const words = texts.map((text, start) => ({ text, start, end: start }));
  return {
    place,
    argv,
    lists: [[{ words, keywords: [], joiner: '', end: 0 }]],
    processSubstitutions: [],
    shell: undefined,
  };
}

/** The name of the program that `command` runs, and then its arguments. */
export function programLine({ words }: ShellCommand): string[] {
  const texts = words.map(({ text }) => text);
  const [program = '', ...args] = texts.slice(
    texts.findIndex((text) => !/^(exec|env|command|time|\w+=.*)$/.test(text)),
  );
  return [basename(program), ...args];
}
