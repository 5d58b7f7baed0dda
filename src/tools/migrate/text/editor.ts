import { isDeepStrictEqual } from 'node:util';
import { isCollection, isMap, isScalar, isSeq, type ParsedNode, parseAllDocuments, visit } from 'yaml';
import { Failures } from '../../../lib/errors/error.ts';
import { memo, once } from '../../../lib/memo.ts';
import { parseYaml } from '../../../lib/yaml/parse.ts';
import { decodeFile } from '../../../lib/yaml/text.ts';
import { type Path, type Value, valueAt } from '../../../lib/yaml/value.ts';
import { applyEdits, type Edit } from '../edit.ts';
import { refusal } from '../refusal.ts';
import type { Style } from './block.ts';
import { blockEnd, columnOf, entryAt, lineEnd } from './entries.ts';
import { type Splice, splicesFor } from './splices.ts';

/** What is to change in one document, counted among those that are not empty. */
export interface Change {
  document: number;
  edits: readonly Edit[];
}

/** Changes a file of YAML or JSON in place. `text` has its byte order mark and its own line endings. */
export class Editor {
  readonly #values = once(() => read(this.text));
  readonly #roots = once(() =>
    parseAllDocuments(this.text, { keepSourceTokens: true, uniqueKeys: false, logLevel: 'silent' })
      .map(({ contents }) => contents)
      .filter((root) => root !== null && !(isScalar(root) && root.value === null)),
  );
  readonly #splices = new Map<Change, Splice[]>();
  readonly #styles = new Map<number, Style>();

  constructor(readonly text: string) {}

  /** The lines of the block map at `path`, with its comments and without its margin. */
  blockAt(document: number, path: Path): string | undefined {
    const { value, start = 0, end = 0 } = entryAt(this.#roots()[document] ?? null, path, this.text) ?? {};
    if (!isMap(value) || value.flow) return undefined;
    const lines = this.text.slice(lineEnd(this.text, start), blockEnd(this.text, { start, end })).split(/\r?\n/);
    const margin = new RegExp(`^ {0,${columnOf(this.text, value.range[0])}}`);
    return `${lines
      .map((line) => line.replace(margin, ''))
      .join('\n')
      .replace(/^\s*\n/, '')}\n`;
  }

  /** The text with as many of `changes` as can be made, and the reason for each that cannot. */
  apply(changes: readonly Change[]): { text: string; refused: Map<Change, unknown> } {
    const refused = new Map<Change, unknown>();
    const attempt = (some: readonly Change[], blamed?: Change): string | undefined => {
      try {
        return this.#rewrite(some);
      } catch (error) {
        if (blamed) refused.set(blamed, error);
        return undefined;
      }
    };
    const whole = attempt(changes);
    if (whole !== undefined) return { text: whole, refused };

    // Through an anchor, one change may become possible once another is made.
    const made: Change[] = [];
    for (let count = -1; count < made.length; ) {
      count = made.length;
      refused.clear();
      for (const change of changes) {
        if (!made.includes(change) && attempt([...made, change], change) !== undefined) made.push(change);
      }
    }
    return { text: this.#rewrite(made), refused };
  }

  /** The result is read again, as kubectl would, and must be the intended objects and nothing else. */
  #rewrite(changes: readonly Change[]): string {
    const splices = changes.flatMap((change) => memo(this.#splices, change, () => this.#splicesOf(change)));
    let [text, position] = ['', 0];
    for (const { start, end, text: added } of splices.sort((a, b) => a.start - b.start || a.end - b.end)) {
      const isCrLf = this.text.startsWith('\r', lineEnd(this.text, Math.min(start, this.text.lastIndexOf('\n') - 1)));
      text += this.text.slice(position, start) + (isCrLf ? added.replaceAll('\n', '\r\n') : added);
      position = end;
    }
    text += this.text.slice(position);

    const intended = this.#values().map((root, index) =>
      applyEdits(
        root,
        changes.flatMap(({ document, edits }) => (document === index ? edits : [])),
      ),
    );
    if (
      isDeepStrictEqual(
        new Failures().attempt(() => read(text)),
        intended,
      )
    )
      return text;
    throw refusal(
      'the text cannot be changed without changing something else, as when an anchor shares a part of the source',
      'Write the source out in block style, without anchors or repeated keys, and run again.',
    );
  }

  /** An edit behind an alias has none. It is right if the same edit is made at the anchor, which the check shows. */
  #splicesOf({ document, edits }: Change): Splice[] {
    const root = this.#roots()[document] ?? null;
    const style = memo(this.#styles, document, () => styleOf(root, this.text));
    return edits.flatMap((edit) => {
      const node = entryAt(root, edit.path, this.text)?.value;
      return isCollection(node)
        ? splicesFor(this.text, node, valueAt(this.#values()[document], ...edit.path), edit, style)
        : [];
    });
  }
}

function read(text: string): Value[] {
  return parseYaml(decodeFile(Buffer.from(text)));
}

/** The first map and the first list in a map set the style. */
function styleOf(root: ParsedNode | null, text: string): Style {
  const found: Partial<Style> = {};
  visit(root, {
    Pair(_key, pair) {
      const { key, value } = pair as { key: ParsedNode | null; value: ParsedNode | null };
      if (!key || !isCollection(value) || value.flow) return;
      found[isSeq(value) ? 'list' : 'map'] ??= columnOf(text, value.range[0]) - columnOf(text, key.range[0]);
    },
  });
  const { map = 2, list = map } = found;
  return { map, list };
}
