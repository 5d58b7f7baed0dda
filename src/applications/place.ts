import { PurserError } from '../errors/error.ts';
import { followPath, isLiteralBlock, type Outline, outlineYaml, type Step } from '../yaml/outline.ts';
import { parseYaml } from '../yaml/parse.ts';
import { isMap, type Path, textAt, type Value, valueAt } from '../yaml/value.ts';

/** The YAML of a file, or of a string inside another text. Positions are worked out only when asked for. */
export class YamlText {
  /** The documents that are not empty. */
  readonly documents: Place[];
  #outlines: Outline[] | undefined;
  #embedded: Map<string, Place[]> | undefined;

  /** Throws if `text` is not YAML. `host` is the string that holds it, if it is not the whole file. */
  constructor(
    readonly file: string,
    readonly text: string,
    readonly host?: Place,
  ) {
    this.documents = parseYaml(text).map((root, index) => new Place({ yaml: this, index, root }, [], root));
  }

  /** The document, then each step of `path` that exists. */
  steps(index: number, path: Path): Step[] {
    this.#outlines ??= outlineYaml(this.text);
    const root = this.#outlines[index] as Outline;
    return [{ line: root.children[0]?.line ?? root.line, node: root }, ...followPath(this.text, root, path)];
  }

  /** Each string is parsed once, so that its values can be told apart by identity. */
  documentsIn(host: Place, text: string): Place[] {
    const key = JSON.stringify([host.document.index, host.path]);
    this.#embedded ??= new Map();
    try {
      if (!this.#embedded.has(key)) this.#embedded.set(key, new YamlText(this.file, text, host).documents);
    } catch (error) {
      if (!(error instanceof PurserError)) throw error;
    }
    return this.#embedded.get(key) ?? [];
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
export class Place {
  constructor(
    readonly document: Document,
    readonly path: Path,
    readonly value: Value | undefined,
  ) {}

  get file(): string {
    return this.document.yaml.file;
  }

  /** The line of this key or list item, counted from 1. For a path that does not exist, of its nearest parent. */
  get line(): number {
    return this.document.yaml.lineInFile((this.#steps().at(-1) as Step).line);
  }

  /** The lines of the document's start and of each key on the way here, through any strings that hold YAML. */
  get lines(): number[] {
    const { yaml } = this.document;
    const own = this.#steps().map(({ line }) => yaml.lineInFile(line));
    return yaml.host ? [...yaml.host.lines, ...own.slice(1)] : own;
  }

  /** The file's line for a line of this string, counted from 0. Only a `|` block keeps its lines apart. */
  lineWithin(offset: number): number {
    const { yaml } = this.document;
    const { line, node } = this.#steps().at(-1) as Step;
    return yaml.lineInFile(isLiteralBlock(yaml.text, node) ? node.line + 1 + offset : line);
  }

  /** Whether there is a value here other than null. */
  get exists(): boolean {
    return this.value !== undefined && this.value !== null;
  }

  get key(): string | number | undefined {
    return this.path.at(-1);
  }

  get parent(): Place {
    const path = this.path.slice(0, -1);
    return new Place(this.document, path, valueAt(this.document.root, ...path));
  }

  at(...path: Path): Place {
    return new Place(this.document, [...this.path, ...path], valueAt(this.value, ...path));
  }

  text(...path: Path): string | undefined {
    return textAt(this.value, ...path);
  }

  /** The items of the list at `path`; none if it is no list. */
  items(...path: Path): Place[] {
    const list = valueAt(this.value, ...path);
    return Array.isArray(list) ? list.map((_, index) => this.at(...path, index)) : [];
  }

  /** The values of the map at `path`; none if it is no map. */
  entries(...path: Path): Place[] {
    const map = valueAt(this.value, ...path);
    return isMap(map) ? Object.keys(map).map((key) => this.at(...path, key)) : [];
  }

  /** The documents in this string; none if it is no string, or not YAML. */
  embedded(): Place[] {
    return typeof this.value === 'string' ? this.document.yaml.documentsIn(this, this.value) : [];
  }

  #steps(): Step[] {
    return this.document.yaml.steps(this.document.index, this.path);
  }
}
