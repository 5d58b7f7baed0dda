// What an Application's `spec` says about rendering.
import * as z from 'zod/mini';
import { validate } from '../../access/settings/validate.ts';
import { type HelmBlock, pluginParametersOf } from '../../argocd/helm-block.ts';
import { isOption, readOptions } from '../../argocd/options.ts';
import type { Parameters } from '../../argocd/plugin-parameters.ts';
import type { Environment } from '../../lib/process/run.ts';
import { formatJson } from '../../lib/yaml/json.ts';
import { isMap, listAt, type Path, textAt, type Value, type ValueMap, valueAt } from '../../lib/yaml/value.ts';

const text = z.optional(z.string());
const texts = z.optional(z.array(z.string()));
const flag = z.optional(z.boolean());

/** Argo CD's ApplicationSourceHelm. */
const helmSchema = z.strictObject({
  valueFiles: texts,
  values: text,
  valuesObject: z.optional(z.record(z.string(), z.unknown())),
  parameters: z.optional(z.array(z.strictObject({ name: z.string(), value: text, forceString: flag }))),
  fileParameters: z.optional(z.array(z.strictObject({ name: z.string(), path: z.string() }))),
  releaseName: text,
  namespace: text,
  kubeVersion: text,
  apiVersions: texts,
  ignoreMissingValueFiles: flag,
  skipCrds: flag,
  skipTests: flag,
  skipSchemaValidation: flag,
  version: text,
  passCredentials: flag,
});

/** The sources that Argo CD renders, with their paths in `spec`. It ignores `source` beside `sources`. */
export function renderedSources(spec: Value | undefined): { path: Path; source: ValueMap }[] {
  const paths = listAt(spec, 'sources').map((_source, index): Path => ['sources', index]);
  return (paths.length > 0 ? paths : [['source']]).flatMap((path) => {
    const source = valueAt(spec, ...path);
    const isOnlyRef = paths.length > 0 && !textAt(source, 'path') && !textAt(source, 'chart');
    return isMap(source) && !isOnlyRef ? [{ path, source }] : [];
  });
}

export function readHelmBlock(source: ValueMap): HelmBlock & { version?: string; passCredentials?: boolean } {
  const { helm } = source;
  const given = isMap(helm) ? withoutNulls(helm) : (helm ?? {});
  if (isMap(given) && Array.isArray(given.parameters))
    given.parameters = given.parameters.map((entry) => (isMap(entry) ? withoutNulls(entry) : entry));
  const block = validate(helmSchema, given, { code: 'input', where: 'helm', manual: "Argo CD's manual on Helm" });
  return { ...block, valuesObject: block.valuesObject && formatJson(valueAt(given, 'valuesObject') ?? {}) };
}

/** The plugin's parameters for `block`, with the options that it gives as `purser.NAME`. */
export function parametersOf(block: HelmBlock): Parameters {
  const parameters = block.parameters?.filter(({ name }) => !isOption(name));
  return { ...pluginParametersOf({ ...block, parameters }), ...readOptions(block.parameters ?? []) };
}

/** Argo CD's build variables, without the revision, which the Application does not fix. */
export function buildVariablesOf(application: ValueMap, source: ValueMap, home = 'argocd'): Environment {
  const [name, namespace] = ['name', 'namespace'].map((key) => textAt(application, 'metadata', key));
  return {
    ARGOCD_APP_NAME: !namespace || namespace === home ? name : `${namespace}_${name}`,
    ARGOCD_APP_NAMESPACE: textAt(application, 'spec', 'destination', 'namespace') ?? '',
    ARGOCD_APP_PROJECT_NAME: textAt(application, 'spec', 'project') || 'default',
    ARGOCD_APP_SOURCE_REPO_URL: textAt(source, 'repoURL') ?? '',
    ARGOCD_APP_SOURCE_PATH: textAt(source, 'path') ?? '',
    ARGOCD_APP_SOURCE_TARGET_REVISION: textAt(source, 'targetRevision') ?? '',
  };
}

/** Kubernetes drops them. */
function withoutNulls(map: ValueMap): ValueMap {
  return Object.fromEntries(Object.entries(map).filter(([, value]) => value !== null));
}
