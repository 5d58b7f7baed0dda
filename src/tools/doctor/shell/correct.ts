// A plugin's command with its faults put right.

import type { ScriptSpan } from '../../../syntax/shell.ts';
import type { Invocation } from './invocation.ts';

export interface Fault {
  id: 'pipe-hides-failure' | 'ignored-failure' | 'needs-bash' | 'generate-input';
  message: string;
  /** In the script; without a shell, the index of the argument. */
  offset: number;
  /** The option that the shell needs. */
  option?: 'pipefail' | 'errexit';
  /** Each replaces a stretch of the script with its `text`. Without a shell, each drops the argument at `start`. */
  edits?: ScriptSpan[];
}

/** `command` and `args` as one list, without any of `faults`. */
export function corrected({ argv, shell }: Invocation, faults: readonly Fault[]): string[] {
  const edits = faults.flatMap((fault) => fault.edits ?? []);
  if (!shell) {
    const dropped = new Set(edits.map(({ start }) => start));
    return argv.filter((_, index) => !dropped.has(index));
  }

  let script = edited(argv[shell.scriptAt] as string, edits);
  const options = faults.flatMap(({ option }) => (option ? [option] : []));
  for (const option of options) script = script.replaceAll(`set +o ${option}`, `set -o ${option}`);
  const needsBash = options.includes('pipefail') || faults.some(({ id }) => id === 'needs-bash');
  return argv
    .with(shell.scriptAt, script)
    .toSpliced(
      shell.at,
      1,
      needsBash && /^(da)?sh$/.test(shell.name) ? 'bash' : (argv[shell.at] as string),
      ...options.flatMap((option) => ['-o', option]),
    );
}

function edited(script: string, edits: readonly ScriptSpan[]): string {
  let [result, position] = ['', 0];
  for (const { start, end, text } of edits.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
    // An edit inside a stretch that is already replaced is skipped. The next run of doctor reports that fault again.
    if (start < position) continue;
    const kept = script.slice(position, start);
    result += text ? kept + text : kept.trimEnd();
    position = end;
  }
  return result + script.slice(position);
}

/**
 * Quotes the corrected script of a nested shell. `written` is the word in the outer script, such as `'a || true'`,
 * `given` is that word without its quotes, and `wanted` is the correction. If the outer shell expands something in the
 * word, new quotes could change its meaning: then text can only be cut out, and otherwise the word stays as it is.
 */
export function requoted(written: string, given: string, wanted: string): string {
  if (wanted === given) return written;
  const isLiteral = /^'[^']*'$/.test(written) || !/[$`\\]/.test(written.replace(/\\[$`"\\]/g, ''));
  if (isLiteral) return `'${wanted.replaceAll("'", "'\\''")}'`;
  return written === `"${given}"` && wanted.length < given.length ? `"${wanted}"` : written;
}
