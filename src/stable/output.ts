import { memo, once } from '../async/memo.ts';
import type { Manifest } from '../manifests/manifest.ts';
import { readHelmOutput } from '../manifests/read.ts';
import { setField } from '../references/fields.ts';
import { encodeBase64 } from '../yaml/text.ts';
import type { ValueMap } from '../yaml/value.ts';
import { bytesOf, fieldId, fieldsOfManifest, nameOf, type OutputField, objectId, secretFields } from './fields.ts';

/** A field's place in the output. Unlike its name, it stays the same in a run with other random values. */
export type Position = string;

/** One run's manifests, for comparing with another's. Only documents that are looked into are parsed. */
export class Output {
  readonly #fields = new Map<string, Map<Position, OutputField>>();
  readonly #documents = once(() => {
    const counts = new Map<string, number>();
    const placed = readHelmOutput(this.text).map((manifest) => {
      const group = `${manifest.origin} ${manifest.kind}`;
      counts.set(group, (counts.get(group) ?? 0) + 1);
      return [`${group} ${counts.get(group)}`, manifest] as const;
    });
    return new Map<string, Manifest>(placed);
  });

  constructor(
    readonly text: string,
    private readonly namespace: string,
  ) {}

  get manifests(): Manifest[] {
    return [...this.#documents().values()];
  }

  at(position: Position): OutputField | undefined {
    return this.#fieldsOf(position.split('\0', 1)[0] as string).get(position);
  }

  /** The positions whose value is another in `other`, or is missing there. */
  changedIn(other: Output): Position[] {
    return [...this.#documents()]
      .filter(([place, { text }]) => text === undefined || text !== other.#documents().get(place)?.text)
      .flatMap(([place]) =>
        [...this.#fieldsOf(place)].filter(([position, { value }]) => other.at(position)?.value !== value),
      )
      .map(([position]) => position);
  }

  /** Whether `other` still has every document of this output. */
  isContainedIn(other: Output): boolean {
    return [...this.#documents().keys()].every((place) => other.#documents().has(place));
  }

  /** The Secrets and ConfigMaps, by id. */
  holders(...kinds: string[]): Map<string, ValueMap> {
    const objects = this.manifests
      .filter((manifest) => kinds.some((kind) => manifest.mayHold(kind)))
      .flatMap((manifest) => manifest.objects);
    return new Map(
      objects
        .filter(({ kind, apiVersion }) => apiVersion === 'v1' && kinds.includes(kind as string))
        .map((object) => [objectId(nameOf(object, this.namespace)), object]),
    );
  }

  /** The manifests, with the given values in place of what the chart wrote under these keys of its Secrets. */
  pinned(values: ReadonlyMap<string, string>): Manifest[] {
    for (const field of values.size > 0 ? secretFields(this.manifests, this.namespace) : []) {
      const value = values.get(fieldId(field));
      if (value === undefined || value === field.value) continue;
      setField(field.object, field.path, field.path[0] === 'data' ? encodeBase64(bytesOf(value)) : value);
      field.manifest.markEdited();
    }
    return this.manifests;
  }

  #fieldsOf(place: string): Map<Position, OutputField> {
    return memo(this.#fields, place, () => {
      const manifest = this.#documents().get(place);
      const objects = manifest?.objects ?? [];
      const fields = manifest ? fieldsOfManifest(manifest, this.namespace) : [];
      return new Map(fields.map((field) => [[place, objects.indexOf(field.object), ...field.path].join('\0'), field]));
    });
  }
}
