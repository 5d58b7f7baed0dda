// A plugin's `command` and `args`, which Argo CD joins and runs without a shell of its own.
import { basename } from 'node:path';
import type { Place } from './place.ts';

export interface Shell {
  /** Where the shell's name stands in `argv`. Before it may be `env` or `purser exec --`. */
  at: number;
  /** Where the script stands. */
  scriptAt: number;
  name: string;
  options: Set<string>;
}

/** A pattern for the names under which argocd-vault-plugin, or Purser in its place, is run. */
export const AVP_PROGRAM = '(?:argocd-vault-plugin|avp|purser)';
const SHELL = /^(ba|da|a|z|k)?sh$/;

/** `step` is `init` or `generate`. */
export function argvOf(step: Place): Place[] {
  return [...step.items('command'), ...step.items('args')];
}

/** Undefined unless `words` give a script to a shell. */
export function shellIn(words: readonly string[]): Shell | undefined {
  const at = words.findIndex((word) => SHELL.test(basename(word)));
  const options = new Set<string>();
  const scriptAt = at + 1 + applyOptions(words.slice(at + 1), options);
  if (at < 0 || !options.has('c') || scriptAt >= words.length) return undefined;
  return { at, scriptAt, name: basename(words[at] as string), options };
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

/** The script, or the command as one line. */
export function scriptOf(step: Place): string {
  const words = argvOf(step).map(({ value }) => String(value));
  const shell = shellIn(words);
  return shell ? (words[shell.scriptAt] as string) : words.join(' ');
}
