// The methods and field numbers of Argo CD's repo-server that the gateway reads. Argo CD has only ever added to them.

import { mapValues } from '../lib/yaml/value.ts';
import { HELM_FIELDS } from './helm-block.ts';

const SERVICE = '/repository.RepoServerService';

export const METHODS = {
  generate: `${SERVICE}/GenerateManifest`,
  upload: `${SERVICE}/GenerateManifestWithFiles`,
  details: `${SERVICE}/GetAppDetails`,
  updateRevision: `${SERVICE}/UpdateRevisionForPaths`,
  gitFiles: `${SERVICE}/GetGitFiles`,
  resolveRevision: `${SERVICE}/ResolveRevision`,
  health: '/grpc.health.v1.Health/Check',
} as const;

export const REQUEST = {
  repo: 1,
  revision: 2,
  noCache: 3,
  appName: 5,
  namespace: 8,
  source: 10,
  repos: 11,
  kustomizeOptions: 13,
  kubeVersion: 14,
  noRevisionCache: 18,
  enabledSourceTypes: 20,
  hasMultipleSources: 22,
  refSources: 23,
  projectName: 25,
} as const;
export const RESPONSE = { manifests: 1, revision: 4, sourceType: 6, commands: 8 } as const;
export const UPLOAD = { request: 1 } as const;
export const DETAILS = {
  repo: 1,
  source: 2,
  repos: 3,
  kustomizeOptions: 4,
  appName: 5,
  noCache: 6,
  enabledSourceTypes: 9,
} as const;
export const DETAILS_RESPONSE = { type: 1 } as const;
/** `commit` is the response's field. */
export const RESOLVE = { repo: 1, application: 2, revision: 3, noRevisionCache: 5, commit: 1 } as const;
export const UPDATE_REVISION = { appName: 3, namespace: 4, source: 5, kubeVersion: 8 } as const;
export const GIT_FILES = { repo: 1, submodules: 2, revision: 3, path: 4, newGlobbing: 5, noRevisionCache: 6 } as const;
export const GIT_FILES_RESPONSE = { files: 1 } as const;

export const REPOSITORY = { url: 1 } as const;
export const REF_TARGET = { repo: 1, targetRevision: 2, chart: 3 } as const;
/** `source` is a field of the `spec`. */
export const APPLICATION = { spec: 2, source: 1 } as const;
export const SOURCE = {
  repoUrl: 1,
  path: 2,
  targetRevision: 4,
  helm: 7,
  kustomize: 8,
  directory: 10,
  plugin: 11,
  chart: 12,
} as const;
export const HELM = mapValues(HELM_FIELDS, ({ number }) => number) as Record<keyof typeof HELM_FIELDS, number>;
export const DIRECTORY = { jsonnet: 2 } as const;
export const JSONNET = { extVars: 1, tlas: 2 } as const;
export const PLUGIN = { name: 1, env: 2, parameters: 3 } as const;
export const PLUGIN_PARAMETER = { name: 1, map: 3, array: 4, string: 5 } as const;

/** Helm parameters, Jsonnet variables, a plugin's variables and the entries of maps all have this shape. */
export const ENTRY = { name: 1, value: 2, forceString: 3, code: 3 } as const;
/** `valuesObject`, and a plugin parameter's map and array, are messages with one field. */
export const WRAPPED = 1;
