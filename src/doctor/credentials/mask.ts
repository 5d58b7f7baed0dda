// Text that is safe to print. Where a credential ends cannot be told from its characters, so the rest of its word goes too.
import { shellIn } from '../../applications/plugin-command.ts';
import { parseScript } from '../shell/parse.ts';
import { assignmentsIn, HINT, isStandIn, NAME, shapesIn } from './detect.ts';

/** Letters and digits, as in a password, and not as in a version, a path or an address. */
const MIXED = /^(?=.*\d)(?=.*[A-Za-z])(?!v?\d+\.\d)[^\s/$=]{8,}=*$/;
const VARIABLE = /^\$(\w+|\{\w+\})$/;
const URL_LOGIN = /(?<=\bhttps?:\/\/)[^\s/@$]{1,200}@/g;
const LONGEST_STAND_IN = 300;

/** For a shell script or a message: three dots stand for each credential, and for whatever is named or looks like one. */
export function withoutCredentials(text: string): string {
  // Outside every word are comments and here-documents, whose values end with the line.
  const ends = new Uint32Array(text.length + 1);
  let lineStart = 0;
  for (const { length } of text.split('\n')) {
    ends.fill(lineStart + length, lineStart, lineStart + length + 1);
    lineStart += length + 1;
  }
  // Backwards, so that the words of a substitution outrank the word that holds it.
  for (const { start, end } of parseScript(text).words.toReversed()) ends.fill(end, start, end);
  return masked(text, (offset) => ends[offset] as number);
}

/** The same for a path, a URL or a single argument. */
export function wordWithoutCredentials(word: string): string {
  return masked(word, () => word.length);
}

/** The same for a command's arguments, each of which is judged together with the flag before it. */
export function withoutCredentialsIn(argv: readonly string[]): string[] {
  const scriptAt = shellIn(argv)?.scriptAt;
  return argv.map((word, index) => {
    if (index === scriptAt) return withoutCredentials(word);
    const flag = /^--?[\w-]+$/.exec(argv[index - 1] ?? '')?.[0];
    return flag ? wordWithoutCredentials(`${flag} ${word}`).slice(flag.length + 1) : wordWithoutCredentials(word);
  });
}

type EndOfWord = (offset: number) => number;

function masked(text: string, endOfWord: EndOfWord): string {
  // Offsets stay as they are.
  const flat = text.replaceAll('\\\n', '  ').replaceAll('\t', ' ');
  const spans = shapesIn(flat);
  for (const { 0: login, index } of flat.matchAll(URL_LOGIN)) spans.push({ start: index, end: index + login.length });
  for (const { names, value, start } of assignmentsIn(flat)) {
    const name = names.join();
    if (/(name|path|file)$/i.test(name)) continue;
    const isSuspect = HINT.test(name)
      ? !isHarmless(flat.slice(start, endOfWord(start)))
      : MIXED.test(value) && !NAME.test(value) && !isStandIn(value);
    if (isSuspect) spans.push({ start, end: start + value.length });
  }

  let [shown, position] = ['', 0];
  for (const { start, end } of spans.sort((a, b) => a.start - b.start)) {
    if (start >= position) shown += `${text.slice(position, start)}...`;
    const stop = Math.max(end, endOfWord(start));
    // A closing quote is kept, where it is no part of what was found.
    position = Math.max(position, stop > end && /["']/.test(text[stop - 1] as string) ? stop - 1 : stop);
  }
  return shown + text.slice(position);
}

/** A variable's default, and a substitution's command, may hold the credential itself. */
function isHarmless(restOfWord: string): boolean {
  if (restOfWord.length > LONGEST_STAND_IN) return false;
  const value = restOfWord.replace(/["'\\]/g, '');
  return value.includes('$') ? VARIABLE.test(value) : !/\s/.test(value) && isStandIn(value);
}
