// Reads a shell script, to tell which commands it runs and how they are joined. It runs nothing and expands nothing.
// The grammar is unbash's. Any text is accepted, but what follows a syntax error or passes a limit may be left out.
import { basename } from 'node:path';
import { forEachChild, type ParsedScript, parse, parseRegion, type SyntaxNode } from 'unbash';

/** A stretch of a script. `start` and `end` are offsets in the whole script, also inside a substitution. */
export interface ScriptSpan {
  text: string;
  start: number;
  end: number;
}

/** Where a command stands among its neighbours. */
interface Position {
  /** What follows it. A new line and the end of the script count as `;`. */
  joiner: '|' | '||' | '&&' | '&' | ';';
  /** It is in the condition of an `if` or a loop, where a failure is an answer. */
  isCondition?: boolean;
  /** It is the last of a branch, of a loop's body or of `{ }`. */
  endsBlock?: boolean;
  /** The offset at which its pipeline starts. */
  pipelineStart?: number;
}

export interface ShellCommand extends Position {
  /** The program and its arguments, without their quotes. */
  words: ScriptSpan[];
  /** Its words, assignments and redirections, as they are written. */
  tokens: ScriptSpan[];
  end: number;
}

/** `$(...)`, `<(...)`, `>(...)` or backquotes, as written. */
export interface Substitution extends ScriptSpan {
  commands: ShellCommand[];
  /** The command that it is part of. One that only assigns has no words, and is in no list. */
  owner: ShellCommand;
}

export interface Script {
  /**
   * The script's own commands in their order, and then those of each substitution. A block is flattened into its
   * commands and one without words, which stands for its end: `{ a; b; } | c` gives `a ;`, `b ;`, `|` and `c ;`.
   */
  lists: ShellCommand[][];
  substitutions: Substitution[];
  /** Those of every command, also of one that only assigns. Keywords, comments and here-documents lie between them. */
  tokens: ScriptSpan[];
  /** `lists` tells all of it: there is no block, subshell, bare assignment, `!`, `|&` or syntax error. */
  isPlain: boolean;
}

/** The nodes inside a block that hold its commands. */
const PART_OF_BLOCK = /^(CompoundList|Elif|CaseItem|BraceGroup|Subshell|Redirected)$/;
/** Where substitutions are looked for: not in a here-document, `${ }`, `[[ ]]`, arithmetic or the word of a `case`. */
const PART_OF_WORD = /^(Word|DoubleQuoted|Assignment|ArrayValue|Redirect|HereString)$/;
/** unbash reads the text of a substitution again at each level, so their depth multiplies the time. */
const MAX_SUBSTITUTION_DEPTH = 8;
/** Linux starts no program with a longer argument, so `sh -c` cannot be given a longer script. */
const MAX_LENGTH = 128 * 1024;

export function parseScript(text: string): Script {
  const unread: Script = { lists: [[]], substitutions: [], tokens: [], isPlain: false };
  if (text.length > MAX_LENGTH) return unread;
  const script: Script = { lists: [], substitutions: [], tokens: [], isPlain: true };
  const spanOf = ({ pos, end }: SyntaxNode): ScriptSpan => ({ text: text.slice(pos, end), start: pos, end });
  let depth = 0;

  function addList(root: ParsedScript): ShellCommand[] {
    const list: ShellCommand[] = [];
    script.lists.push(list);
    if (root.errors?.length) script.isPlain = false;
    add(root, list, { joiner: ';' });
    return list;
  }

  /** Appends the commands of `node` to `list`. The last of them takes `position`. */
  function add(node: SyntaxNode, list: ShellCommand[], position: Position): void {
    const { isCondition } = position;
    if (!isPlain(node)) script.isPlain = false;
    if ('commands' in node) {
      const pipelineStart = node.type === 'Pipeline' ? node.pos : undefined;
      for (const [index, child] of node.commands.entries()) {
        const operator = ('operators' in node && node.operators[index]) || ';';
        const inner: Position = { joiner: operator === '|&' ? '|' : operator, isCondition };
        add(child, list, { ...(index === node.commands.length - 1 ? position : inner), pipelineStart });
      }
    } else if (node.type === 'Statement') {
      add(node.command, list, node.background ? { joiner: '&', isCondition } : position);
    } else if (node.type === 'Subshell') {
      add(node.body, list, position);
    } else if (node.type === 'Redirected') {
      add(node.command, list, position);
      addTokens(node.redirects, list.at(-1) ?? commandOf(node, [], position));
    } else if (node.type === 'Command') {
      const command = commandOf(node, node.name ? [node.name, ...node.args] : [], position);
      addTokens([...node.prefix, ...(node.name ? [node.name] : []), ...node.suffix], command);
      if (node.name) list.push(command);
    } else if (node.type === 'TestCommand') {
      list.push(commandOf(node, [node], position));
      script.tokens.push(spanOf(node));
    } else addBlock(node, list, position);
  }

  function addBlock(node: SyntaxNode, list: ShellCommand[], position: Position): void {
    if (node.type === 'Function') script.tokens.push(spanOf(node.name));
    if (node.type === 'For') {
      const words = [node.name, ...(node.wordlist ?? [])];
      const head = commandOf(node, words, { joiner: ';' });
      head.words.unshift({ text: 'for', start: node.pos, end: node.pos + 'for'.length });
      addTokens(words, head);
      list.push(head);
    }
    forEachChild(node, (child) => {
      const isCondition = position.isCondition || ('clause' in node && node.clause === child);
      if (PART_OF_BLOCK.test(child.type)) add(child, list, { joiner: ';', isCondition, endsBlock: true });
    });
    if (node.type !== 'Elif' && node.type !== 'CaseItem') list.push(commandOf(node, [], position));
  }

  function commandOf(node: SyntaxNode, words: readonly SyntaxNode[], position: Position): ShellCommand {
    const unquoted = words.map((word) => ({ ...spanOf(word), ...(word.type === 'Word' && { text: word.value }) }));
    return {
      ...position,
      pipelineStart: position.pipelineStart ?? node.pos,
      words: unquoted,
      tokens: [],
      end: node.end,
    };
  }

  function addTokens(nodes: readonly SyntaxNode[], owner: ShellCommand): void {
    for (const node of nodes) {
      owner.tokens.push(spanOf(node));
      script.tokens.push(spanOf(node));
      owner.end = node.end;
      addSubstitutions(node, owner);
    }
  }

  function addSubstitutions(node: SyntaxNode, owner: ShellCommand): void {
    if (PART_OF_WORD.test(node.type)) forEachChild(node, (child) => addSubstitutions(child, owner));
    if (node.type !== 'CommandExpansion' && node.type !== 'ProcessSubstitution') return;
    const isClosed = /[)`]/.test(text.charAt(node.end - 1));
    if (!isClosed || depth === MAX_SUBSTITUTION_DEPTH) {
      script.isPlain = false;
      return;
    }
    // Between backquotes unbash first removes escapes, and then counts offsets in what is left, its `source`.
    const inner = node.script?.source ? parseRegion(text, node.pos + 1, node.end - 1) : node.script;
    depth++;
    if (inner) script.substitutions.push({ ...spanOf(node), commands: addList(inner), owner });
    depth--;
  }

  try {
    addList(parse(text));
    return script;
  } catch (error) {
    // unbash limits the depth of most blocks, but functions within functions can overflow the stack.
    if (error instanceof RangeError) return unread;
    throw error;
  }
}

function isPlain(node: SyntaxNode): boolean {
  if (node.type === 'Pipeline') return node.prefixes.length === 0 && !node.operators.includes('|&');
  return node.type === 'Command' ? node.name !== undefined : /^(Script|Statement|AndOr)$/.test(node.type);
}

/** A shell that a command line gives a script to, as in `env bash -eo pipefail -c SCRIPT`. */
export interface Shell {
  /** The index of the shell's name. Before it may be `env` or `purser exec --`. */
  at: number;
  /** The index of the script. */
  scriptAt: number;
  name: string;
  options: Set<string>;
}

/** Undefined unless `argv` gives a script to a shell. */
export function shellIn(argv: readonly string[]): Shell | undefined {
  const at = argv.findIndex((word) => /^(ba|da|a|z|k)?sh$/.test(basename(word)));
  const options = new Set<string>();
  const scriptAt = at + 1 + applyShellOptions(argv.slice(at + 1), options);
  if (at < 0 || !options.has('c') || scriptAt >= argv.length) return undefined;
  return { at, scriptAt, name: basename(argv[at] as string), options };
}

/**
 * Applies the leading options of a shell or of `set` to `options`, and returns how many words they were.
 * For example, `-eo pipefail` is two words, and adds `errexit` and `pipefail`.
 */
export function applyShellOptions(words: readonly string[], options: Set<string>): number {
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
