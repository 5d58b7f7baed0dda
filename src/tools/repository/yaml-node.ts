// A value in a file together with where it is written, so that a finding can name its line and a fix its path.
import { Failures } from '../../lib/errors/error.ts';
import { memo, once } from '../../lib/memo.ts';
import { outlineYaml, type SourcePosition } from '../../lib/yaml/outline.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';
import { listAt, mapAt, type Path, textAt, type Value, valueAt } from '../../lib/yaml/value.ts';

/** The YAML of a file, or of a string inside another text. */
export class YamlText {
  /** The documents that are not empty. */
  readonly documents: YamlNode[];
  readonly #outline = once(() => outlineYaml(this.text));
  readonly #embedded = new Map<string, YamlNode[]>();

  /** Throws if `text` is not YAML. `host` is the string that holds it, if it is not the whole file. */
  constructor(
    readonly file: string,
    readonly text: string,
    readonly host?: YamlNode,
  ) {
    this.documents = parseYaml(text).map((root, index) => new YamlNode({ yaml: this, index, root }, root));
  }

  /** The position of the document, then of each step on the way to `node` that exists. */
  positions({ document, path }: YamlNode): SourcePosition[] {
    return this.#outline()(document.index, path);
  }

  /** Each string is parsed once, so that its values can be told apart by identity. */
  documentsIn(host: YamlNode, text: string): YamlNode[] {
    const parse = (): YamlNode[] => new Failures().attempt(() => new YamlText(this.file, text, host).documents) ?? [];
    return memo(this.#embedded, [host.document.index, ...host.path].join('\0'), parse);
  }

  /** The file's line, counted from 1, for a line of this text, counted from 0. */
  lineInFile(line: number): number {
    return this.host ? this.host.lineWithin(line) : line + 1;
  }
}

export interface Document {
  yaml: YamlText;
  /** Among the documents of `yaml` that are not empty. */
  index: number;
  root: Value;
}

/** A path in a document, and the value there, if any. */
export class YamlNode {
  /** Without `above`, it is the document's root. */
  constructor(
    readonly document: Document,
    readonly value: Value | undefined,
    readonly key?: string | number,
    private readonly above?: YamlNode,
  ) {}

  get path(): Path {
    return this.above ? [...this.above.path, this.key as string | number] : [];
  }

  get file(): string {
    return this.document.yaml.file;
  }

  /** The line of this key or list item, counted from 1. For a path that does not exist, of its nearest parent. */
  get line(): number {
    const { yaml } = this.document;
    return yaml.lineInFile((yaml.positions(this).at(-1) as SourcePosition).line);
  }

  /** The lines of the document's start and of each key on the way here, through any strings that hold YAML. */
  get lines(): number[] {
    const { yaml } = this.document;
    const own = yaml.positions(this).map(({ line }) => yaml.lineInFile(line));
    return yaml.host ? [...yaml.host.lines, ...own.slice(1)] : own;
  }

  /** The file's line for a line of this string, counted from 0. Only a `|` block keeps its lines apart. */
  lineWithin(offset: number): number {
    const { yaml } = this.document;
    const { line, literalLine } = yaml.positions(this).at(-1) as SourcePosition;
    return yaml.lineInFile(literalLine === undefined ? line : literalLine + offset);
  }

  /** Whether there is a value here other than null. */
  get exists(): boolean {
    return this.value !== undefined && this.value !== null;
  }

  get parent(): YamlNode {
    return this.above ?? this;
  }

  at(...path: Path): YamlNode {
    return path.reduce<YamlNode>(
      (above, key) => new YamlNode(this.document, valueAt(above.value, key), key, above),
      this,
    );
  }

  text(...path: Path): string | undefined {
    return textAt(this.value, ...path);
  }

  /** The items of the list at `path`; none if it is no list. */
  items(...path: Path): YamlNode[] {
    return listAt(this.value, ...path).map((_item, index) => this.at(...path, index));
  }

  /** The values of the map at `path`; none if it is no map. */
  entries(...path: Path): YamlNode[] {
    return Object.keys(mapAt(this.value, ...path)).map((key) => this.at(...path, key));
  }

  /** The documents in this string; none if it is no string, or not YAML. */
  embedded(): YamlNode[] {
    return typeof this.value === 'string' ? this.document.yaml.documentsIn(this, this.value) : [];
  }
}
