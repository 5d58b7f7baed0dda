import type { Manifest } from '../../manifests/manifest.ts';
import { readManifests } from '../../manifests/read.ts';
import type { HelmOutcome, HelmTemplate, HelmValues } from '../../sources/helm/template.ts';
import type { Datum } from '../exposure.ts';
import type { Pass } from '../pass.ts';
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

export async function openEngine(helm: HelmTemplate, values: HelmValues, _pass: Pass): Promise<Engine> {
  return plainEngine(helm, values);
}

function plainEngine(helm: HelmTemplate, values: HelmValues): Engine {
  return {
    isRewritten: false,
    async run() {
      const outcome = await (await helm.prepare(values))();
      return 'output' in outcome ? { manifests: readManifests(outcome.output, 'the output of Helm') } : outcome;
    },
    lookedUp: () => [],
    runTwin: async (twin, _standIn, skipSchemaValidation) => (await helm.prepare(twin, { skipSchemaValidation }))(),
    [Symbol.asyncDispose]: async () => undefined,
  };
}
