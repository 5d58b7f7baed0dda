import type { readArguments } from './command.ts';

export const CHART_FLAGS = {
  values: { type: 'string', short: 'f', multiple: true },
  set: { type: 'string', multiple: true },
  'set-string': { type: 'string', multiple: true },
  'set-file': { type: 'string', multiple: true },
} as const;

export const FLAGS = {
  ...CHART_FLAGS,
  namespace: { type: 'string', short: 'n' },
  app: { type: 'string' },
  project: { type: 'string' },
  config: { type: 'string' },
  'state-dir': { type: 'string' },
  'on-change': { type: 'string' },
  live: { type: 'boolean' },
  cluster: { type: 'string' },
  'new-install': { type: 'boolean' },
  'repo-root': { type: 'string' },
  'refs-path': { type: 'string' },
  'secrets-as': { type: 'string' },
  'secret-store': { type: 'string', multiple: true },
  'allow-unused': { type: 'boolean' },
  output: { type: 'string', short: 'o' },
  'release-name': { type: 'string' },
  'kube-version': { type: 'string' },
  'api-versions': { type: 'string', multiple: true },
  resolve: { type: 'string' },
  stable: { type: 'boolean' },
  'no-stable': { type: 'boolean' },
  fresh: { type: 'string', multiple: true },
  revision: { type: 'string' },
  'ignore-missing-value-files': { type: 'boolean' },
  'skip-crds': { type: 'boolean' },
  'skip-tests': { type: 'boolean' },
  'skip-schema-validation': { type: 'boolean' },
} as const;

export const SPELLINGS = new Map([
  ['--stable=false', '--no-stable'],
  ['--stable=true', '--stable'],
]);

export type Flags = ReturnType<typeof readArguments<typeof FLAGS>>['values'];
