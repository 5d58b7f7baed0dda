import { PurserError } from '../../lib/errors/error.ts';
import { followPath, type Outline, outlineYaml, type Step } from '../../lib/yaml/outline.ts';
import { asParsed, parseYaml } from '../../lib/yaml/parse.ts';
import { readSimpleYaml, type SimpleDocument } from '../../lib/yaml/simple.ts';
import { descend, isMap, type Path, type Value } from '../../lib/yaml/value.ts';

/** The YAML of a file, or of a string inside another text. Positions are worked out only when asked for. */
export class YamlText {
  /** The documents that are not empty. */
  readonly documents: Place[];
  readonly #simple: SimpleDocument[] | undefined;
  #parsed: string | undefined;
  #outlines: Outline[] | undefined;
  #embedded: Map<string, Place[]> | undefined;

  /** Throws if `text` is not YAML. `host` is the string that holds it, if it is not the whole file. */
  constructor(
    readonly file: string,
    readonly text: string,
    readonly host?: Place,
  ) {
    this.#simple = readSimpleYaml(text);
    const roots = this.#simple?.map(({ root }) => root as Value) ?? parseYaml(text);
    this.documents = roots.map((root, index) => new Place({ yaml: this, index, root }, root));
  }

  /** The document, then each step of `path` that exists. */
  steps(index: number, path: Path): Step[] {
    if (this.#simple) return (this.#simple[index] as SimpleDocument).steps(path);
    this.#parsed ??= asParsed(this.text);
    this.#outlines ??= outlineYaml(this.#parsed);
    return followPath(this.#parsed, this.#outlines[index] as Outline, path);
  }

  /** The last of `steps`, found without the path where that is possible. */
  lastStep(place: Place): Step {
    const { index } = place.document;
    return this.#simple?.[index]?.step(place.parent.value, place.key) ?? (this.steps(index, place.path).at(-1) as Step);
  }

  /** Each string is parsed once, so that its values can be told apart by identity. */
  documentsIn(host: Place, text: string): Place[] {
    const key = `${host.document.index}\0${host.path.join('\0')}`;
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
  /** Without `above`, it is the document's root. Few places are ever asked for their whole path. */
  constructor(
    readonly document: Document,
    readonly value: Value | undefined,
    readonly key?: string | number,
    private readonly above?: Place,
  ) {}

  get path(): Path {
    const path: (string | number)[] = [];
    for (let place: Place = this; place.above; place = place.above) path.push(place.key as string | number);
    return path.reverse();
  }

  get file(): string {
    return this.document.yaml.file;
  }

  /** The line of this key or list item, counted from 1. For a path that does not exist, of its nearest parent. */
  get line(): number {
    const { yaml } = this.document;
    return yaml.lineInFile(yaml.lastStep(this).line);
  }

  /** The lines of the document's start and of each key on the way here, through any strings that hold YAML. */
  get lines(): number[] {
    const { yaml } = this.document;
    const own = yaml.steps(this.document.index, this.path).map(({ line }) => yaml.lineInFile(line));
    return yaml.host ? [...yaml.host.lines, ...own.slice(1)] : own;
  }

  /** The file's line for a line of this string, counted from 0. Only a `|` block keeps its lines apart. */
  lineWithin(offset: number): number {
    const { yaml } = this.document;
    const { line, literalLine } = yaml.lastStep(this);
    return yaml.lineInFile(literalLine === undefined ? line : literalLine + offset);
  }

  /** Whether there is a value here other than null. */
  get exists(): boolean {
    return this.value !== undefined && this.value !== null;
  }

  get parent(): Place {
    return this.above ?? this;
  }

  at(...path: Path): Place {
    return this.#below(path);
  }

  text(...path: Path): string | undefined {
    const value = descend(this.value, path);
    return typeof value === 'string' ? value : undefined;
  }

  /** The items of the list at `path`; none if it is no list. */
  items(...path: Path): Place[] {
    const list = descend(this.value, path);
    if (!Array.isArray(list)) return [];
    const holder = this.#below(path);
    return list.map((item, index) => new Place(this.document, item, index, holder));
  }

  /** The values of the map at `path`; none if it is no map. */
  entries(...path: Path): Place[] {
    const map = descend(this.value, path);
    if (!isMap(map)) return [];
    const holder = this.#below(path);
    return Object.keys(map).map((key) => new Place(this.document, map[key], key, holder));
  }

  /** The documents in this string; none if it is no string, or not YAML. */
  embedded(): Place[] {
    return typeof this.value === 'string' ? this.document.yaml.documentsIn(this, this.value) : [];
  }

  #below(path: Path): Place {
    let place: Place = this;
    for (let at = 0; at < path.length; at++) {
      const key = path[at] as string | number;
      place = new Place(this.document, descend(place.value, path.length === 1 ? path : [key]), key, place);
    }
    return place;
  }
}
