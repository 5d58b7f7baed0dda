// A plugin's `command` and `args`, which Argo CD joins and runs without a shell of its own.
import { basename } from 'node:path';
import type { Place } from '../../applications/place.ts';
import { parseScript, type Script, type ShellCommand } from './parse.ts';

export interface Shell {
  /** Where the shell's name stands in `argv`. Before it may be `env` or `purser exec --`. */
  at: number;
  /** Where the script stands. */
  scriptAt: number;
  name: string;
  options: Set<string>;
}

export interface Invocation extends Script {
  /** `init` or `generate`. */
  place: Place;
  argv: Place[];
  /** Without one, there is a single command, and each word's `start` is its index in `argv`. */
  shell: Shell | undefined;
}

const SHELL = /^(ba|da|a|z|k)?sh$/;

export function invocationAt(place: Place): Invocation {
  const argv = [...place.items('command'), ...place.items('args')];
  const texts = argv.map(({ value }) => String(value));
  const at = texts.findIndex((text) => SHELL.test(basename(text)));
  const options = new Set<string>();
  const scriptAt = at + 1 + applyOptions(texts.slice(at + 1), options);
  if (at >= 0 && options.has('c') && scriptAt < argv.length) {
    const { lists, processSubstitutions } = parseScript(texts[scriptAt] as string);
    return {
      place,
      argv,
      lists,
      processSubstitutions,
      shell: { at, scriptAt, name: basename(texts[at] as string), options },
    };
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

/** Applies the leading options of a shell or of `set`, and returns how many words they were. */
export function applyOptions(words: readonly string[], options: Set<string>): number {
  let index = 0;
  while (/^[-+]/.test(words[index] ?? '')) {
    const word = words[index++] as string;
    if (word.startsWith('--')) continue;
    for (const letter of word.slice(1)) {
      const name = letter === 'o' ? words[index++] : letter === 'e' ? 'errexit' : letter;
      if (word.startsWith('-')) options.add(name ?? '');
      else options.delete(name ?? '');
    }
  }
  return index;
}

/** The name of the program that `command` runs, and then its arguments. */
export function programLine({ words }: ShellCommand): string[] {
  const texts = words.map(({ text }) => text);
  const [program = '', ...args] = texts.slice(
    texts.findIndex((text) => !/^(exec|env|command|time|\w+=.*)$/.test(text)),
  );
  return [basename(program), ...args];
}

/** The script, or the command as one line. */
export function scriptOf({ argv, shell }: Invocation): string {
  return (shell ? [argv[shell.scriptAt] as Place] : argv).map(({ value }) => value).join(' ');
}
