// Writes new entries in block style, indented as their document is.
import { formatYaml } from '../../../lib/yaml/format.ts';
import { isMap, type Value, type ValueMap } from '../../../lib/yaml/value.ts';
import type { Salvage } from './salvage.ts';

export interface Style {
  /** The indentation of a map within a map, and of a list within a map. */
  map: number;
  list: number;
}

interface Line {
  indent: number;
  text: string;
  /** The old lines whose comments belong here. */
  origins: (number | undefined)[];
  /** A block scalar's lines. */
  content?: string[];
}

const FITS_A_BLOCK =
  /^(?!\s)[^\p{Cc}\p{Cs}\u2028\u2029\ufeff\ufffe\uffff]*(\n[^\p{Cc}\p{Cs}\u2028\u2029\ufeff\ufffe\uffff]*)+$/u;

/** The lines for `added`, without their common margin. `origin` is the old line that the first stands for. */
export function writeBlock(added: ValueMap | Value[], style: Style, salvage: Salvage, origin?: number): string[] {
  const lines = new BlockWriter(style, salvage).collection(added, 0);
  lines[0]?.origins.push(origin);

  const inStrings = lines.flatMap(({ content = [] }) => content);
  const comments = salvage.comments.filter(({ text }) => !inStrings.some((line) => line.endsWith(text)));
  const homeless = comments.filter(({ line }) => !lines.some(({ origins }) => origins.includes(line)));
  const unplaced = new Set(comments);

  return lines.flatMap(({ indent, text, origins, content = [] }, index) => {
    const own = [...unplaced].filter(
      (comment) =>
        origins.includes(comment.line) || (index === Math.min(1, lines.length - 1) && homeless.includes(comment)),
    );
    for (const comment of own) unplaced.delete(comment);
    const trailing = own.findLast((comment) => comment.isTrailing && !homeless.includes(comment));
    const above = own.filter((comment) => comment !== trailing).map((comment) => comment.text);
    const margin = ' '.repeat(indent);
    return [...[...above, trailing ? `${text} ${trailing.text}` : text].map((line) => margin + line), ...content];
  });
}

class BlockWriter {
  constructor(
    private readonly style: Style,
    private readonly salvage: Salvage,
  ) {}

  collection(value: ValueMap | Value[], indent: number): Line[] {
    if (isMap(value)) {
      return Object.entries(value).flatMap(([key, item]) => {
        const piece = this.salvage.take(key, false);
        const spelling = piece?.spelling?.startsWith('*') || key.includes('{{') ? undefined : piece?.spelling;
        return this.#entry(`${spelling ?? oneLine(key)}:`, item, indent, piece?.line);
      });
    }
    return value.flatMap((item) => {
      const [first, ...rest] = isMap(item) ? this.collection(item, indent + 2) : [];
      return first ? [{ ...first, indent, text: `- ${first.text}` }, ...rest] : this.#entry('-', item, indent);
    });
  }

  #entry(head: string, value: Value, indent: number, origin?: number): Line[] {
    const piece = this.salvage.take(value, true);
    const isCollection = typeof value === 'object' && value !== null && Object.keys(value).length > 0;
    const line = (...words: (string | undefined)[]): Line => ({
      indent,
      text: [head, piece?.anchor && `&${piece.anchor}`, ...words].filter(Boolean).join(' '),
      // A block starts on the line of its first entry, whose comments stay with that entry.
      origins: [origin, isCollection && !piece?.spelling ? undefined : piece?.line],
    });

    if (piece?.spelling) return [line(piece.spelling)];
    if (isCollection) return [line(), ...this.collection(value, indent + this.style[isMap(value) ? 'map' : 'list'])];
    if (typeof value !== 'string' || !fitsBlock(value)) return [line(oneLine(value))];
    const margin = ' '.repeat(indent + this.style.map);
    const content = value.replace(/\n$/, '').split('\n');
    return [{ ...line(value.endsWith('\n') ? '|' : '|-'), content: content.map((each) => each && margin + each) }];
  }
}

function fitsBlock(text: string): boolean {
  return FITS_A_BLOCK.test(text.replace(/(?<!^)\t/g, ' ')) && !/\n[ \t]*\n$|\n[ \t]+$/.test(text);
}

/** At the top of a document, the writer puts any text on one line. */
function oneLine(value: Value): string {
  return formatYaml(value).trimEnd();
}
