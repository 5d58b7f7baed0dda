// A plugin's command with its faults put right.
import type { Invocation } from './invocation.ts';
import type { Word } from './parse.ts';

export interface Fault {
  id: 'pipe-hides-failure' | 'ignored-failure' | 'needs-bash' | 'generate-input';
  message: string;
  /** In the script; without a shell, the index of the argument. */
  offset: number;
  /** The option that the shell needs. */
  option?: 'pipefail' | 'errexit';
  edits?: Word[];
}

/** `command` and `args` as one list, without any of `faults`. */
export function corrected({ texts, shell }: Invocation, faults: readonly Fault[]): string[] {
  const all = faults.flatMap((fault) => fault.edits ?? []).sort((a, b) => b.start - a.start);
  // What is inside a stretch that moves waits for the next run.
  const edits = all.filter((edit) => !all.some(({ start, end }) => start < edit.start && edit.end < end));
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

/** The word for the script `wanted`, in the place of `written`, which says `given`. Unchanged if none is sure to do. */
export function requoted(written: string, given: string, wanted: string): string {
  if (wanted === given) return written;
  const isLiteral = /^'[^']*'$/.test(written) || !/[$`\\]/.test(written.replace(/\\[$`"\\]/g, ''));
  if (isLiteral) return `'${wanted.replaceAll("'", "'\\''")}'`;
  // The outer shell expands it first, so it can only be cut.
  return written === `"${given}"` && wanted.length < given.length ? `"${wanted}"` : written;
}
