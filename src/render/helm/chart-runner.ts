import { Failures } from '../../lib/errors/error.ts';
import { once } from '../../lib/memo.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';
import { encodeBase64 } from '../../lib/yaml/text.ts';
import { formatPath, mapStrings, mapValues, scalars, type ValueMap } from '../../lib/yaml/value.ts';
import type { Manifest } from '../../syntax/manifests/manifest.ts';
import { readHelmOutput } from '../../syntax/manifests/read.ts';
import { isSecret, secretContent } from '../../syntax/manifests/secret.ts';
import { lookupMayPassForReference } from '../../syntax/references/markers.ts';
import type { ChartInput } from '../exposure.ts';
import type { Pass } from '../pass.ts';
import type { ChartFile } from '../stable/chart.ts';
import { nameOf, objectId } from '../stable/fields.ts';
import type { SuppliedValue } from '../stable/guards/supplied.ts';
import type { Lookups } from '../stable/lookups.ts';
import { StableRender } from '../stable/render.ts';
import { Complaint } from '../stable/runner.ts';
import { RewrittenChart } from '../stable/template/chart.ts';
import { UNORDERED_FUNCTIONS } from '../stable/template/functions.ts';
import { purityOf } from '../stable/template/purity.ts';
import { capabilitiesOf } from './run/capabilities.ts';
import type { HelmTemplate, HelmValues } from './run/template.ts';
import type { StandInFor, WithLookups } from './stand-ins.ts';

type ChartOutcome = { manifests: Manifest[] } | { complaint: string };

/** A way to run a chart with its real values: as `helm template` does, or stably. */
export interface ChartRunner extends AsyncDisposable {
  /** Whether Helm sees a changed chart, so that its messages do not fit the user's files. */
  readonly isRewritten: boolean;
  /** For a `Rerun` after `run`. Undefined if the chart's lookups found nothing, because none was answered. */
  readonly withLookups?: WithLookups;
  run(): Promise<ChartOutcome>;
  /** The inputs that reached the chart during `run`, and not through its values. */
  lookedUp(): ChartInput[];
}

/** Chooses the simplest runner that gives the same output every time. `stored` are the inputs that `values` hold. */
export function openChartRunner(
  helm: HelmTemplate,
  values: HelmValues,
  stored: readonly ChartInput[],
  pass: Pass,
): ChartRunner {
  const { application, options } = pass.context;
  const purity = options.stable === false ? 'pure' : purityOf(helm.chart.files, textsOf(values));
  if (purity === 'pure') return plainRunner(helm, values);
  if (purity === 'impure') {
    if (application.caller !== 'upload') return new StableChartRunner(helm, values, stored, pass);
    pass.notify('uploaded files get no generated value and no lookup, so random values differ from the deployed ones');
  }
  return plainRunner(helm, values, new RewrittenChart(helm.chart.files, { names: UNORDERED_FUNCTIONS }).changes);
}

function plainRunner(helm: HelmTemplate, values: HelmValues, changes?: ReadonlyMap<string, Buffer>): ChartRunner {
  return {
    isRewritten: changes !== undefined,
    async run() {
      const outcome = await (await helm.prepare(values, { changes }))();
      return 'output' in outcome ? { manifests: readHelmOutput(outcome.output) } : outcome;
    },
    lookedUp: () => [],
    [Symbol.asyncDispose]: async () => undefined,
  };
}

function textsOf({ defaults, files, parameters, fileParameters }: HelmValues): (string | Buffer)[] {
  return [
    ...defaults.values(),
    ...files,
    ...parameters.map(({ value }) => value),
    ...fileParameters.map(({ content }) => content),
  ];
}

/** Runs a chart stably, and keeps track of what its lookups and its random functions put into it. */
class StableChartRunner implements ChartRunner {
  readonly isRewritten = true;
  readonly #render: StableRender;
  #lookups: Lookups | undefined;
  #given: string[] = [];
  #fromCluster: string[] = [];

  constructor(
    private readonly helm: HelmTemplate,
    values: HelmValues,
    stored: readonly ChartInput[],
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
        ...textsOf(values),
        JSON.stringify([names, namespace, kubeVersion, apiVersions.toSorted(), skipCrds, skipTests]),
      ],
      supplied: once(() => [...suppliedValues(values, helm.chart.files), ...secrets]),
      render: context,
      ledger,
      notify,
    });
  }

  async run(): Promise<ChartOutcome> {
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

  lookedUp(): ChartInput[] {
    const inputs: ChartInput[] = [];
    const note: StandInFor = (input) => void inputs.push(input);
    for (const object of this.#lookups?.shown.values() ?? []) this.#withStandIns(object, note);
    // A chart's own values are no secret to it, but one that looks like a reference is still not one.
    for (const text of this.#given.filter(lookupMayPassForReference)) {
      inputs.push({ bytes: Buffer.from(text), isSecret: false, source: 'a generated value', isLookedUp: true });
    }
    // An ExternalSecret would show these as plain text.
    for (const text of this.pass.context.options.secretsAs === 'external-secret' ? this.#fromCluster : [])
      inputs.push({ bytes: Buffer.from(text), isSecret: true, source: 'a live value', isLookedUp: true });
    return inputs;
  }

  readonly withLookups: WithLookups = (runHelm, standInFor) =>
    this.#render.runDisguised(runHelm, this.#lookups, (object) => this.#withStandIns(object, standInFor));

  [Symbol.asyncDispose](): Promise<void> {
    return this.#render[Symbol.asyncDispose]();
  }

  /** A live object after its secrets, and its strings that look like references, have been offered to `standInFor`. */
  #withStandIns(object: ValueMap, standInFor: StandInFor): ValueMap {
    const about = { source: `the lookup of ${objectId(nameOf(object, ''))}`, isLookedUp: true };
    const others = mapStrings(object, (text) => {
      // kubectl keeps a copy of a Secret's data in an annotation.
      const isCopy = isSecret(object) && /"(data|stringData)":/.test(text);
      return (
        (isCopy || lookupMayPassForReference(text)
          ? standInFor({ ...about, bytes: Buffer.from(text), isSecret: isCopy })
          : undefined) ?? text
      );
    }) as ValueMap;
    if (!isSecret(object) || !object.data) return others;
    const data = mapValues(secretContent(object), (bytes) =>
      encodeBase64(standInFor({ ...about, bytes, isSecret: !this.#isInChart(bytes) }) ?? bytes),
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
