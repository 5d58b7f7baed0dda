import { usageError } from './command.ts';

/** `a=1,b={x,y}` is two assignments, as in Helm. A comma that no `NAME=` follows is text. */
export function assignments(flags: readonly string[] = []): { name: string; value: string }[] {
  return flags.flatMap((flag) => {
    const assignment = /((?:\\.|[^\\=])+)=(\{.*?\}|.*?)(?:$|(?<!\\),(?=(?:\\.|[\w./[\]-])+=))/gsy;
    const matches = [...flag.matchAll(assignment)];
    if (matches.length === 0) throw usageError('--set, --set-string and --set-file take NAME=VALUE');
    return matches.map(([, name = '', value = '']) => ({ name, value }));
  });
}
