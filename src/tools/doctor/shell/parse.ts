// Enough of the shell's grammar to tell which commands a script runs and how they are joined. It runs nothing, expands
// nothing, and accepts any text.

export interface Word {
  /** Without its quotes. */
  text: string;
  start: number;
  end: number;
}

export interface ShellCommand {
  /** Without keywords, leading assignments and redirections. */
  words: Word[];
  /** The keywords before it, such as `if` and `then`. A keyword on its own makes a command with no words. */
  keywords: string[];
  /** What follows: `|`, `||`, `&&`, `;`, `;;`, `&`, `)`, or nothing at the end. A new line counts as `;`. */
  joiner: string;
  /** Of its first assignment, redirection or word. */
  start?: number;
  end: number;
}

/** `$(...)`, `<(...)` or backquotes. */
export interface Substitution extends Word {
  commands: ShellCommand[];
  /** The command that it is part of. One that only assigns has no words, and is in no list. */
  owner: ShellCommand;
}

export interface Script {
  /** The script's own commands first, then those of each substitution. */
  lists: ShellCommand[][];
  substitutions: Substitution[];
  /** All, with assignments and the targets of redirections, in the order in which they end. */
  words: Word[];
  /** Where `<(` or `>(` stands. */
  processSubstitutions: number[];
}

const KEYWORD = /^(if|then|elif|else|fi|while|until|do|done|esac|[!{}])$/;
const BLANK = /(?:[ \t]|\\\n)*(?:#.*)?/y;
const JOINER = /\|\||&&|;;|\|&?|[;\n)]|&(?!>)/y;
const REDIRECTION = /(?:\d*(?:<<<|<<-?|>>|[<>]&|>\||[<>](?!\())|&>>?)[ \t]*/y;
const ASSIGNMENT = /[A-Za-z_]\w*\+?=/y;
/** Arithmetic and the tests of `[[ ]]` use `|` and `<(` for other things. */
const OPAQUE = /\$?\(\((?:[^()]|\([^()]*\))*\)\)|\[\[\s.*?\s\]\]|\$\{[^}]*\}/y;
const CASE_HEAD = /case\s+(?:"[^"\n]*"|[^\s"])+\s+in\s/y;
const CASE_PATTERN = /(?:\s|#.*\n)*(?!esac\b)[^\s)][^)\n]*\)/y;
const MAX_NESTING = 50;

export function parseScript(text: string): Script {
  const parser = new Parser(text);
  parser.list('', 0);
  return parser;
}

class Parser implements Script {
  readonly lists: ShellCommand[][] = [];
  readonly substitutions: Substitution[] = [];
  readonly words: Word[] = [];
  readonly processSubstitutions: number[] = [];
  #position = 0;
  #hereDocuments: string[] = [];

  constructor(private readonly text: string) {}

  /** Reads commands up to `closer`, or to the end. */
  list(closer: string, depth: number): ShellCommand[] {
    const commands: ShellCommand[] = [];
    this.lists.push(commands);
    let command: ShellCommand = { words: [], keywords: [], joiner: '', end: 0 };
    let subshells = 0;
    const finish = (joiner: string): void => {
      const last = commands.at(-1);
      command.joiner = joiner;
      if (command.words.length + command.keywords.length > 0) commands.push(command);
      // After a subshell or an assignment, the joiner belongs to what came before. An empty line joins nothing.
      else if (last && (last.joiner === ')' || joiner === ';;')) last.joiner = joiner;
      command = { words: [], keywords: [], joiner: '', end: 0 };
    };

    while (depth < MAX_NESTING) {
      this.#take(BLANK);
      const next = this.text[this.#position];
      if (next === undefined || (next === closer && (closer === '`' || subshells === 0))) break;
      const joiner = this.#take(JOINER);
      if (joiner) {
        if (joiner === ')') subshells = Math.max(0, subshells - 1);
        finish(joiner === '\n' ? ';' : joiner === '|&' ? '|' : joiner);
        if (joiner === '\n') this.#skipHereDocuments();
        if (joiner === ';;') this.#take(CASE_PATTERN);
      } else if (command.words.length === 0 && this.#take(CASE_HEAD)) this.#take(CASE_PATTERN);
      else if (next === '(') {
        if (this.#take(OPAQUE)) continue;
        subshells++;
        this.#position++;
      } else this.#addWord(command, closer, depth);
    }
    finish('');
    this.#position++;
    return commands;
  }

  #addWord(command: ShellCommand, closer: string, depth: number): void {
    const start = this.#position;
    const redirection = this.#take(REDIRECTION);
    const isAssignment = !redirection && command.words.length === 0 && this.#take(ASSIGNMENT);
    const word = this.#word(command, closer, depth);
    this.words.push({ ...word, start });
    command.end = word.end;
    if (redirection && /^\d*<<(?!<)/.test(redirection)) this.#hereDocuments.push(word.text);
    const isWord = !redirection && !isAssignment;
    if (isWord && command.words.length === 0 && KEYWORD.test(word.text)) command.keywords.push(word.text);
    else {
      command.start ??= start;
      if (isWord) command.words.push(word);
    }
  }

  #word(owner: ShellCommand, closer: string, depth: number): Word {
    const start = this.#position;
    let text = '';
    let quote = '';
    for (let char = this.text[start]; char !== undefined; char = this.text[this.#position]) {
      const from = this.#position;
      const pair = this.text.slice(from, from + 2);
      const isProcess = !quote && (pair === '<(' || pair === '>(');
      if (!quote && !isProcess && (char === closer || /[ \t\n|&;()<>]/.test(char))) break;

      if (quote !== "'" && this.#take(OPAQUE)) text += this.text.slice(from, this.#position);
      else if (quote !== "'" && (isProcess || pair === '$(' || (char === '`' && closer !== '`'))) {
        if (isProcess) this.processSubstitutions.push(from);
        this.#position += char === '`' ? 1 : 2;
        const commands = this.list(char === '`' ? '`' : ')', depth + 1);
        const written = this.text.slice(from, this.#position);
        this.substitutions.push({ text: written, start: from, end: this.#position, commands, owner });
        text += written;
      } else if (quote !== "'" && char === '\\') {
        this.#position += 2;
        if (pair !== '\\\n') text += pair.slice(1);
      } else {
        this.#position++;
        if (char === quote) quote = '';
        else if (!quote && (char === '"' || char === "'")) quote = char;
        else text += char;
      }
    }
    return { text, start, end: Math.min(this.#position, this.text.length) };
  }

  #skipHereDocuments(): void {
    for (const delimiter of this.#hereDocuments.splice(0)) {
      let line: string | undefined;
      do line = this.#take(/[^\n]*\n?/y);
      while (line && line.trim() !== delimiter);
    }
  }

  #take(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#position;
    const text = pattern.exec(this.text)?.[0];
    this.#position += text?.length ?? 0;
    return text;
  }
}
