import type { Parcel } from './parcel.ts';

/** Argo CD's `helm:` block, without `version` and `passCredentials`, for which the plugin has settings. */
export interface HelmBlock {
  valueFiles?: string[];
  values?: string;
  /** As JSON or YAML. */
  valuesObject?: string;
  parameters?: { name: string; value?: string; forceString?: boolean }[];
  fileParameters?: { name: string; path: string }[];
  releaseName?: string;
  namespace?: string;
  kubeVersion?: string;
  apiVersions?: string[];
  ignoreMissingValueFiles?: boolean;
  skipCrds?: boolean;
  skipTests?: boolean;
  skipSchemaValidation?: boolean;
}

export type HelmParameters = Omit<Parcel['helm'], 'valueFiles' | 'fileParameters'> & {
  valueFiles: string[];
  fileParameters: Record<string, string>;
};

/** The plugin's parameters that say what `helm` says. */
export function pluginParametersOf(helm: HelmBlock): HelmParameters {
  const assignments = (isForced: boolean): Record<string, string> =>
    Object.fromEntries(
      (helm.parameters ?? [])
        .filter(({ forceString = false }) => forceString === isForced)
        .map(({ name, value = '' }) => [name, value]),
    );
  return {
    valueFiles: helm.valueFiles ?? [],
    fileParameters: Object.fromEntries((helm.fileParameters ?? []).map(({ name, path }) => [name, path])),
    // Argo CD ignores `values` when there is a `valuesObject`.
    values: helm.valuesObject || helm.values || undefined,
    parameters: assignments(false),
    stringParameters: assignments(true),
    releaseName: helm.releaseName || undefined,
    namespace: helm.namespace || undefined,
    kubeVersion: helm.kubeVersion || undefined,
    apiVersions: helm.apiVersions ?? [],
    ignoreMissingValueFiles: helm.ignoreMissingValueFiles ?? false,
    skipCrds: helm.skipCrds ?? false,
    skipTests: helm.skipTests ?? false,
    skipSchemaValidation: helm.skipSchemaValidation ?? false,
  };
}
