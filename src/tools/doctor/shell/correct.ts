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
  const edits = faults.flatMap((fault) => fault.edits ?? []);
  if (!shell) {
    const dropped = new Set(edits.map(({ start }) => start));
    return texts.filter((_, index) => !dropped.has(index));
  }

  let script = edited(texts[shell.scriptAt] as string, edits);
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

function edited(script: string, edits: readonly Word[]): string {
  let [result, position] = ['', 0];
  for (const { start, end, text } of edits.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
    // What is inside a stretch that moves waits for the next run.
    if (start < position) continue;
    const kept = script.slice(position, start);
    result += text ? kept + text : kept.trimEnd();
    position = end;
  }
  return result + script.slice(position);
}

/** The word for the script `wanted`, in the place of `written`, which says `given`. Unchanged if none is sure to do. */
export function requoted(written: string, given: string, wanted: string): string {
  if (wanted === given) return written;
  const isLiteral = /^'[^']*'$/.test(written) || !/[$`\\]/.test(written.replace(/\\[$`"\\]/g, ''));
  if (isLiteral) return `'${wanted.replaceAll("'", "'\\''")}'`;
  // The outer shell expands it first, so it can only be cut.
  return written === `"${given}"` && wanted.length < given.length ? `"${wanted}"` : written;
}
