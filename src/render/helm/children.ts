// A chart may render child Applications. A reference in a child's source is the child's, for its project to read, so it
// must pass through the chart as text. A run with no reference resolved shows which ones the chart hands on that way.
import { Failures, PurserError } from '../../lib/errors/error.ts';
import { SHORTEST_MATCH } from '../../lib/mask.ts';
import { once } from '../../lib/memo.ts';
import { scalars, type ValueMap } from '../../lib/yaml/value.ts';
import { belongsToChild, CHILD_KINDS, isChildApplication } from '../../syntax/manifests/exempt.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import { findFields } from '../../syntax/references/fields.ts';
import { type FoundReference, foundIn, type Part } from '../../syntax/references/reference.ts';
import { scan } from '../../syntax/references/scan.ts';
import { type ChartInput, maskInputs } from '../exposure.ts';
import { showReference } from '../read-fields.ts';
import type { Resolved } from '../resolver.ts';
import { isTemplate } from '../stable/chart.ts';
import { fieldsOfManifest } from '../stable/fields.ts';
import type { ChartValues, ResolvedField, ValueField } from './chart-values.ts';
import { anotherReference } from './stand-ins.ts';

const CHILD_KIND = /kind["']?: *["']?Application(Set)?\b/;
const BCRYPT_HASH = /\$2[aby]\$\d\d\$[\w./]{53}/g;

/** What is known of the child Applications of one chart. */
export class ChildApplications {
  /** Helm's output with no reference resolved. Undefined if the chart needs real values to render at all. */
  readonly unresolved = once(() => this.#renderWith([]));
  #areExpected: boolean;

  constructor(private readonly values: ChartValues) {
    this.#areExpected = values.fields.length > 0 && seemsToHaveChildren(values);
  }

  /** True if `output` has children that were not expected. From now on they are, so the values must be read again. */
  discoverIn(output: readonly Manifest[]): boolean {
    if (this.#areExpected || this.values.fields.length === 0) return false;
    this.#areExpected = childrenIn(output).length > 0;
    return this.#areExpected;
  }

  /** A test for the references in the values that are the chart's own, and so are resolved before Helm runs. */
  async ownReferences(): Promise<(found: FoundReference) => boolean> {
    if (!this.#areExpected) return () => true;
    this.values.loadFailures.throwIfAny();
    const unresolved = await this.unresolved();
    // Nothing shows which are the children's, so all are resolved after Helm, where the output does.
    if (!unresolved) return () => false;
    const handedOn = referencesOfChildren(unresolved);
    await this.#refuseComputedUses(handedOn, unresolved);
    return ({ text }) => !handedOn.has(text);
  }

  /**
   * Throws if a child's source in the real output holds a secret. The unresolved output can miss that, since a chart
   * may hand one value on only once another is resolved.
   */
  async refuseSecrets(manifests: readonly Manifest[], inputs: readonly ChartInput[]): Promise<void> {
    if (!this.#areExpected) return;
    const harmless = sourcesOfChildren((await this.unresolved()) ?? []);
    const actual = sourcesOfChildren(manifests);
    const shows = (text: string, input: ChartInput): boolean => maskInputs(text, [input]) !== text;
    const leaked = inputs.find(
      (input) => input.bytes.length >= SHORTEST_MATCH && shows(actual, input) && !shows(harmless, input),
    );
    if (!leaked) return;
    throw new PurserError(
      'reference',
      'a child Application would get the secret value in place of this reference',
      'Have the chart hand the reference on unchanged, whatever other references resolve to.',
      [leaked.source],
    );
  }

  /**
   * The chart sees only the text of a reference that it hands on, so what it computes from that, such as a checksum, is
   * wrong. Throws if the output, references aside, is any different with other references in place of `handedOn`.
   */
  async #refuseComputedUses(handedOn: ReadonlySet<string>, unresolved: readonly Manifest[]): Promise<void> {
    const fields = this.values.fieldsWith(({ text, reference }) => handedOn.has(text) && !(reference instanceof Error));
    if (fields.length === 0) return;
    const references = [...new Set(fields.flatMap(({ parts }) => foundIn(parts).map(showReference)))].join(', ');
    const withOthers = await this.#renderWith(fields.map(withOtherReferences));
    if (!withOthers) throw computed().at(references);

    const [first, other] = [comparableFields(unresolved), comparableFields(withOthers)];
    const differing = [...new Set([...first.keys(), ...other.keys()])].filter((at) => first.get(at) !== other.get(at));
    if (differing.length === 0) return;
    // A field that also differs between two runs with the same values is random, and proves nothing.
    const again = comparableFields((await this.#renderWith([])) ?? unresolved);
    const failures = new Failures();
    for (const place of differing.filter((at) => first.get(at) === again.get(at)))
      failures.add(computed(), place.split('\0', 1)[0] ?? '', references);
    failures.throwIfAny();
  }

  /** No reference is read for these runs, so output that cannot be parsed is reported. */
  async #renderWith(fields: readonly ResolvedField[]): Promise<Manifest[] | undefined> {
    const unreadable = new Failures();
    const manifests = await this.values.rerun(fields).manifests(() => undefined, unreadable);
    unreadable.throwIfAny();
    return manifests;
  }
}

/** A guess that saves a run of Helm and the reads for it. The output has the last word. */
function seemsToHaveChildren({ helm: { chart }, sources: { layers, parameters } }: ChartValues): boolean {
  return (
    chart.files.some(
      (file) => isTemplate(file) && file.content.includes('argoproj.io/') && CHILD_KIND.test(file.content.toString()),
    ) ||
    layers.some(({ text = '' }) => CHILD_KIND.test(text)) ||
    parameters.some(({ value }) => CHILD_KINDS.includes(value))
  );
}

function childrenIn(manifests: readonly Manifest[]): ValueMap[] {
  return manifests
    .filter((manifest) => CHILD_KINDS.some((kind) => manifest.mayHold(kind)))
    .flatMap(({ objects }) => objects)
    .filter(isChildApplication);
}

/** The references that the chart hands on, given its output with none resolved. */
function referencesOfChildren(unresolved: readonly Manifest[]): Set<string> {
  const fields = childrenIn(unresolved).flatMap((child) =>
    findFields(child, { avp: {} }).filter(({ path }) => belongsToChild(child, path)),
  );
  return new Set(fields.flatMap(({ parts }) => foundIn(parts).map(({ text }) => text)));
}

function sourcesOfChildren(manifests: readonly Manifest[]): string {
  return childrenIn(manifests)
    .flatMap((child) => [...scalars(child)].filter(([path]) => belongsToChild(child, path)))
    .map(([, value]) => value)
    .join('\0');
}

function withOtherReferences(field: ValueField): ResolvedField {
  const standIn = ({ text }: FoundReference): Resolved => ({ content: anotherReference(text), isSecret: false });
  return { ...field, readings: new Map(foundIn(field.parts).map((found) => [found, standIn(found)])) };
}

/** Each field by its place, without references, salts and the line breaks that follow from a reference's length. */
function comparableFields(manifests: readonly Manifest[]): Map<string, string> {
  const write = (parts: readonly Part[]): string =>
    parts.map((part) => (typeof part === 'string' ? part : 'parts' in part ? write(part.parts) : '\0')).join('');
  const plain = (text: string): string =>
    write(scan(text, { avp: {} }) ?? [text])
      .replace(BCRYPT_HASH, '')
      .replace(/\s+/g, ' ');
  return new Map(
    manifests.flatMap((manifest, index) =>
      fieldsOfManifest(manifest, '').map(({ object, key, value }) => [
        [manifest.origin, index, manifest.objects.indexOf(object), key].join('\0'),
        plain(value),
      ]),
    ),
  );
}

function computed(): PurserError {
  return new PurserError(
    'reference',
    'the chart hands a reference on to a child Application, and also computes something from its text',
    "For the chart's own use, add a value with the reference spelled differently: end it with +.",
  );
}
