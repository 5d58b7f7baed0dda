// A plugin's `command` and `args`, which Argo CD joins and runs without a shell of its own.
import { shellIn } from '../../syntax/shell.ts';
import type { Place } from './place.ts';

/** A pattern for the names under which argocd-vault-plugin, or Purser in its place, is run. */
export const AVP_PROGRAM = '(?:argocd-vault-plugin|avp|purser)';

/** `step` is `init` or `generate`. */
export function argvOf(step: Place): Place[] {
  return [...step.items('command'), ...step.items('args')];
}

/** The script, or the command as one line. */
export function scriptOf(step: Place): string {
  const words = argvOf(step).map(({ value }) => String(value));
  const shell = shellIn(words);
  return shell ? (words[shell.scriptAt] as string) : words.join(' ');
}
