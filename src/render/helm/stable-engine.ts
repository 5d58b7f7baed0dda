import { once } from '../../async/memo.ts';
import type { Manifest } from '../../manifests/manifest.ts';
import { isSecret, secretContent } from '../../manifests/secret.ts';
import { holdsMarker } from '../../references/markers.ts';
import { capabilitiesOf } from '../../sources/helm/capabilities.ts';
import type { HelmOutcome, HelmTemplate, HelmValues } from '../../sources/helm/template.ts';
import { nameOf, objectId } from '../../stable/fields.ts';
import type { Lookups } from '../../stable/lookups.ts';
import { StableRender } from '../../stable/render.ts';
import { Complaint } from '../../stable/runner.ts';
import { encodeBase64 } from '../../yaml/text.ts';
import { mapAt, mapStrings, mapValues, type ValueMap } from '../../yaml/value.ts';
import type { Datum } from '../exposure.ts';
import type { Pass } from '../pass.ts';
import type { Inspector } from './values.ts';

/** Runs a chart stably, and tells the pipeline which data has gone into it on the way. */
export class StableEngine implements AsyncDisposable {
  readonly isRewritten = true;
  readonly #render: StableRender;
  #lookups: Lookups | undefined;
  #drawn: string[] = [];

  constructor(
    private readonly helm: HelmTemplate,
    values: HelmValues,
    valueTexts: readonly (string | Buffer)[],
    private readonly pass: Pass,
  ) {
    const { tenant, ledger, notify } = pass;
    const { releaseName, namespace, kubeVersion, apiVersions, skipCrds, skipTests } = helm.source;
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
      tenant,
      ledger,
      notify,
    });
  }

  async run(): Promise<{ manifests: Manifest[] } | { complaint: string }> {
    try {
      const { manifests, lookups, drawn } = await this.#render.run();
      this.#lookups = lookups;
      this.#drawn = drawn;
      return { manifests };
    } catch (error) {
      if (!(error instanceof Complaint)) throw error;
      this.#lookups = error.lookups;
      return { complaint: error.text };
    } finally {
      this.pass.resolver.noteLookups(this.#lookups?.answers ?? []);
    }
  }

  lookedUp(): Datum[] {
    const data: Datum[] = [];
    const note: Inspector = (datum) => void data.push(datum);
    for (const object of this.#lookups?.shown.values() ?? []) this.#inspect(object, note);
    // A chart's own values are no secret to it, but one that looks like a reference is still not one.
    const own = [...(this.#lookups?.view.values() ?? [])].flatMap((object) =>
      Object.values(object && isSecret(object) ? secretContent(object) : mapAt(object, 'data')),
    );
    for (const text of [...own, ...this.#drawn].map(String).filter(isSuspect)) {
      data.push({ bytes: Buffer.from(text), isSecret: false, source: 'a generated value', isLookedUp: true });
    }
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
        (isCopy || isSuspect(text) ? inspect({ ...about, bytes: Buffer.from(text), isSecret: isCopy }) : undefined) ??
        text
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

function isSuspect(text: string): boolean {
  return text.includes('<') || holdsMarker(text);
}
