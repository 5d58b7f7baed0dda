import { usageError } from './command.ts';

const SEPARATOR = /(?<!\\),(?=(?:\\.|[\w./[\]-])+=)/s;
const ASSIGNMENT = /^((?:\\.|[^\\=])+)=(.*)/s;

/** `a=1,b={x,y}` is two assignments, as in Helm. A comma that no `NAME=` follows is text. */
export function assignments(flags: readonly string[] = []): { name: string; value: string }[] {
  return flags.flatMap((flag) => {
    const pieces = flag.split(SEPARATOR);
    const lastClosing = pieces.findLastIndex((piece) => piece.endsWith('}'));
    const found = [];
    for (let index = 0; index < pieces.length; index++) {
      let [, name, value = ''] = ASSIGNMENT.exec(pieces[index] ?? '') ?? [];
      if (name === undefined) throw usageError('--set, --set-string and --set-file take NAME=VALUE');
      // The items of a list may look like assignments too.
      if (value.startsWith('{') && index < lastClosing) {
        while (!pieces[index]?.endsWith('}')) value += `,${pieces[++index]}`;
      }
      found.push({ name, value });
    }
    return found;
  });
}
