import { Failures } from '../../lib/errors/error.ts';
import { once } from '../../lib/memo.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';
import { encodeBase64 } from '../../lib/yaml/text.ts';
import { formatPath, mapStrings, mapValues, scalars, type ValueMap } from '../../lib/yaml/value.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import { isSecret, secretContent } from '../../syntax/manifests/secret.ts';
import { lookupMayPassForReference } from '../../syntax/references/markers.ts';
import type { Datum } from '../exposure.ts';
import type { Pass } from '../pass.ts';
import type { ChartFile } from '../stable/chart.ts';
import { nameOf, objectId } from '../stable/fields.ts';
import type { SuppliedValue } from '../stable/guards/supplied.ts';
import type { Lookups } from '../stable/lookups.ts';
import { StableRender } from '../stable/render.ts';
import { Complaint } from '../stable/runner.ts';
import { capabilitiesOf } from './run/capabilities.ts';
import type { HelmOutcome, HelmTemplate, HelmValues } from './run/template.ts';
import type { Inspector } from './values.ts';

/** Runs a chart stably, and tells the pipeline which data has gone into it on the way. */
export class StableEngine implements AsyncDisposable {
  readonly isRewritten = true;
  readonly #render: StableRender;
  #lookups: Lookups | undefined;
  #given: string[] = [];
  #fromCluster: string[] = [];

  constructor(
    private readonly helm: HelmTemplate,
    values: HelmValues,
    valueTexts: readonly (string | Buffer)[],
    stored: readonly Datum[],
    private readonly pass: Pass,
  ) {
    const { context, ledger, notify } = pass;
    const { releaseName, namespace, kubeVersion, apiVersions, skipCrds, skipTests } = helm.source;
    const secrets = stored.flatMap(({ bytes, isSecret }) =>
      isSecret ? { name: '', text: bytes.toString(), isSecret } : [],
    );
    const names = [values.parameters, values.fileParameters.map(({ name }) => name)];
    this.#render = new StableRender({
      helm: {
        files: helm.chart.files,
        namespace: namespace || 'default',
        prepare: (changes) => helm.prepare(values, { changes }),
        capabilities: once(() => capabilitiesOf(helm)),
      },
      releaseName,
      inputs: [
        ...valueTexts,
        JSON.stringify([names, namespace, kubeVersion, apiVersions.toSorted(), skipCrds, skipTests]),
      ],
      supplied: once(() => [...suppliedValues(values, helm.chart.files), ...secrets]),
      render: context,
      ledger,
      notify,
    });
  }

  async run(): Promise<{ manifests: Manifest[] } | { complaint: string }> {
    try {
      const { manifests, lookups, given, fromCluster } = await this.#render.run();
      this.#lookups = lookups;
      this.#given = given;
      this.#fromCluster = fromCluster;
      return { manifests };
    } catch (error) {
      if (!(error instanceof Complaint)) throw error;
      this.#lookups = error.lookups;
      return { complaint: error.text };
    } finally {
      this.pass.resolver.noteLookups(this.#render.live.answers);
    }
  }

  lookedUp(): Datum[] {
    const data: Datum[] = [];
    const note: Inspector = (datum) => void data.push(datum);
    for (const object of this.#lookups?.shown.values() ?? []) this.#inspect(object, note);
    // A chart's own values are no secret to it, but one that looks like a reference is still not one.
    for (const text of this.#given.filter(lookupMayPassForReference)) {
      data.push({ bytes: Buffer.from(text), isSecret: false, source: 'a generated value', isLookedUp: true });
    }
    // An ExternalSecret would show these as plain text.
    for (const text of this.pass.context.options.secretsAs === 'external-secret' ? this.#fromCluster : [])
      data.push({ bytes: Buffer.from(text), isSecret: true, source: 'a live value', isLookedUp: true });
    return data;
  }

  async runTwin(twin: HelmValues, standIn: Inspector, skipSchemaValidation: boolean): Promise<HelmOutcome> {
    const runHelm = await this.helm.prepare(twin, { skipSchemaValidation });
    return this.#render.runDisguised(runHelm, this.#lookups, (object) => this.#inspect(object, standIn));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#render[Symbol.asyncDispose]();
  }

  /** Shows `inspect` what matters in a live object, and returns the object with the stand-ins that it gave. */
  #inspect(object: ValueMap, inspect: Inspector): ValueMap {
    const about = { source: `the lookup of ${objectId(nameOf(object, ''))}`, isLookedUp: true };
    const others = mapStrings(object, (text) => {
      // kubectl keeps a copy of a Secret's data in an annotation.
      const isCopy = isSecret(object) && /"(data|stringData)":/.test(text);
      return (
        (isCopy || lookupMayPassForReference(text)
          ? inspect({ ...about, bytes: Buffer.from(text), isSecret: isCopy })
          : undefined) ?? text
      );
    }) as ValueMap;
    if (!isSecret(object) || !object.data) return others;
    const data = mapValues(secretContent(object), (bytes) =>
      encodeBase64(inspect({ ...about, bytes, isSecret: !this.#isInChart(bytes) }) ?? bytes),
    );
    return { ...others, data };
  }

  /** A user name or a host in a Secret is often the chart's own default. That is in Git already, and no secret. */
  #isInChart(bytes: Buffer): boolean {
    const { chart, source } = this.helm;
    const isName = [source.releaseName, source.namespace].includes(bytes.toString());
    return (
      isName || chart.files.some(({ name, content }) => /^(values|Chart)\.yaml$/.test(name) && content.includes(bytes))
    );
  }
}

/** Of the chart's own values, only those that a reference has put there count as supplied. */
function suppliedValues(
  { defaults, files, parameters, fileParameters }: HelmValues,
  chart: readonly ChartFile[],
): SuppliedValue[] {
  const valuesIn = (text: string): SuppliedValue[] =>
    (new Failures().attempt(() => parseYaml(text)) ?? [])
      .flatMap((root) => [...scalars(root)])
      .flatMap(([path, value]) => (value === null ? [] : { name: formatPath(path), text: String(value) }));
  const resolved = [...defaults].flatMap(([path, text]) => {
    const original = chart.find((file) => file.path === path)?.content;
    return valuesIn(text).filter((value) => !original?.includes(value.text));
  });
  return [
    ...resolved,
    ...files.flatMap(valuesIn),
    ...parameters.map(({ name, value }) => ({ name, text: value.replace(/\\(.)/gs, '$1') })),
    ...fileParameters.map(({ name, content }) => ({ name, text: content.toString() })),
  ];
}
