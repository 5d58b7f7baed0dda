import { Failures } from '../../lib/errors/error.ts';
import { once } from '../../lib/memo.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import { readHelmOutput } from '../../syntax/manifests/read.ts';
import { foundIn, keepOnly } from '../../syntax/references/reference.ts';
import { collectFields } from '../collect.ts';
import type { Pass } from '../pass.ts';
import { readFields } from '../read-fields.ts';
import { isTemplate } from '../stable/chart.ts';
import { childReferences, childrenIn, seemsToHaveChildren } from './children.ts';
import { refuseComputedUses } from './handed-on.ts';
import { loadLayers } from './layers.ts';
import type { ValueSources } from './overrides.ts';
import { normalizeParameters } from './parameters.ts';
import type { HelmTemplate } from './run/template.ts';
import { findSlots, type ReadSlot, readSlots, type Slot } from './slots.ts';
import { buildValues } from './values.ts';

/** A chart's values, and the reading of the references in them that are the chart's own. */
export class ChartValues {
  /** Helm's output with no reference resolved. Undefined if the chart needs real values to render at all. */
  readonly unresolved = once(() => this.#probe([]));
  #hasChildren: boolean;

  private constructor(
    readonly sources: ValueSources,
    private readonly found: readonly Slot[],
    private readonly helm: HelmTemplate,
    private readonly pass: Pass,
    private readonly loadFailures: Failures,
  ) {
    this.#hasChildren = found.length > 0 && seemsToHaveChildren(helm, sources);
  }

  static async load(helm: HelmTemplate, pass: Pass): Promise<ChartValues> {
    const { chart, source } = helm;
    const failures = new Failures();
    const { parameters, listLayers } = normalizeParameters(source);
    const layers = [...(await loadLayers(chart, source, pass.resolver, failures)), ...listLayers];
    const sources = { layers, parameters, fileParameters: source.fileParameters };
    const { secretsAs, resolve = secretsAs === 'external-secret' ? 'after' : 'before' } = pass.context.options;
    return new ChartValues(sources, resolve === 'after' ? [] : findSlots(sources, failures), helm, pass, failures);
  }

  get hasChildren(): boolean {
    return this.#hasChildren;
  }

  /** True if `output` has children that the last `read` did not allow for. The next one will. */
  discoversChildren(output: readonly Manifest[]): boolean {
    if (this.#hasChildren || this.found.length === 0) return false;
    this.#hasChildren = childrenIn(output).length > 0;
    return this.#hasChildren;
  }

  async read(): Promise<ReadSlot[]> {
    const isOwn = await this.#ownReferences();
    const failures = new Failures();
    failures.attempt(() => this.loadFailures.throwIfAny());
    try {
      return await readSlots(this.found, this.sources, ({ text }) => isOwn(text), this.pass.resolver, failures);
    } catch (error) {
      // What could not be read may be a child's. If not, the templates' own faults join the report.
      const unresolved = (await this.unresolved().catch(() => undefined)) ?? [];
      if (this.discoversChildren(unresolved)) return this.read();
      await this.#readTemplateReferences(unresolved, failures);
      failures.throwIfAny();
      throw error;
    }
  }

  async #ownReferences(): Promise<(text: string) => boolean> {
    if (!this.#hasChildren) return () => true;
    this.loadFailures.throwIfAny();
    const unresolved = await this.unresolved();
    // Where it is not known which references are the children's, all are resolved after Helm, where that is plain.
    if (!unresolved) return () => false;
    const handedOn = childReferences(unresolved);
    await refuseComputedUses(handedOn, this.found, unresolved, (slots) => this.#probe(slots));
    return (text) => !handedOn.has(text);
  }

  async #readTemplateReferences(unresolved: readonly Manifest[], failures: Failures): Promise<void> {
    const templates = this.helm.chart.files.filter(isTemplate);
    const fields = collectFields(unresolved, this.pass.dialect, new Failures())
      .map((field) => ({
        ...field,
        parts: keepOnly(field.parts, ({ text }) => templates.some(({ content }) => content.includes(text))),
      }))
      .filter(({ parts }) => foundIn(parts).length > 0);
    // Names in this output may come from a stored value file, so only the template is named.
    const wanted = fields.map((field) => ({ ...field, location: [field.manifest.origin] }));
    await readFields(wanted, this.pass.resolver, failures);
  }

  async #probe(slots: readonly ReadSlot[]): Promise<Manifest[] | undefined> {
    const values = buildValues(this.sources, slots, this.helm.source, () => undefined);
    const outcome = await (await this.helm.prepare(values, { skipSchemaValidation: true }))();
    return 'output' in outcome ? readHelmOutput(outcome.output) : undefined;
  }
}
