import type { Manifest } from '../../syntax/manifests/manifest.ts';
import { readHelmOutput } from '../../syntax/manifests/read.ts';
import type { Datum } from '../exposure.ts';
import type { Pass } from '../pass.ts';
import { UNORDERED_FUNCTIONS } from '../stable/template/functions.ts';
import { purityOf } from '../stable/template/purity.ts';
import type { HelmOutcome, HelmTemplate, HelmValues } from './run/template.ts';
import type { Inspector } from './values.ts';

/** A way to run a chart: as `helm template` does, or stably. */
export interface Engine extends AsyncDisposable {
  /** Whether Helm sees a changed chart, so that its messages do not fit the user's files. */
  readonly isRewritten: boolean;
  run(): Promise<{ manifests: Manifest[] } | { complaint: string }>;
  /** What the chart's lookups have returned. */
  lookedUp(): Datum[];
  /** Runs the unchanged chart for a diagnosis, with stand-ins in lookups too. Nothing is stored. */
  runTwin(values: HelmValues, standIn: Inspector, skipSchemaValidation: boolean): Promise<HelmOutcome>;
}

export async function openEngine(
  helm: HelmTemplate,
  values: HelmValues,
  stored: readonly Datum[],
  pass: Pass,
): Promise<Engine> {
  const { application, options } = pass.context;
  const purity = options.stable === false ? 'pure' : purityOf(helm.chart.files, textsOf(values));
  if (purity === 'pure') return plainEngine(helm, values);
  if (purity === 'ordered' || application.caller === 'upload') {
    if (purity === 'impure')
      pass.notify(
        'uploaded files get no generated value and no lookup, so random values differ from the deployed ones',
      );
    const { RewrittenChart } = await import('../stable/template/chart.ts');
    return plainEngine(helm, values, new RewrittenChart(helm.chart.files, { names: UNORDERED_FUNCTIONS }).changes);
  }
  return new (await import('./stable-engine.ts')).StableEngine(helm, values, textsOf(values), stored, pass);
}

function plainEngine(helm: HelmTemplate, values: HelmValues, changes?: ReadonlyMap<string, Buffer>): Engine {
  return {
    isRewritten: changes !== undefined,
    async run() {
      const outcome = await (await helm.prepare(values, { changes }))();
      return 'output' in outcome ? { manifests: readHelmOutput(outcome.output) } : outcome;
    },
    lookedUp: () => [],
    runTwin: async (twin, _standIn, skipSchemaValidation) => (await helm.prepare(twin, { skipSchemaValidation }))(),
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
