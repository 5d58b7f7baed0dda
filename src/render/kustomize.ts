import { existsSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { isatty } from 'node:tty';
import { checkRemote } from '../access/projects/policy.ts';
import { KUSTOMIZATION_FILES } from '../argocd/renderer.ts';
import { Failures, PurserError } from '../lib/errors/error.ts';
import { readInput } from '../lib/files/read.ts';
import type { Repository } from '../lib/files/repository.ts';
import { bareEnvironment, run } from '../lib/process/run.ts';
import { parseYaml } from '../lib/yaml/parse.ts';
import { decodeFile } from '../lib/yaml/text.ts';
import { scalars, type Value } from '../lib/yaml/value.ts';
import type { Manifest } from '../syntax/manifests/manifest.ts';
import { readManifests } from '../syntax/manifests/read.ts';
import type { RenderContext } from './context.ts';

/** The fields that name a file or a folder. Kustomize reads field names without regard to case. */
const LOCATION_FIELD =
  /^((resources|bases|components|crds|configurations|generators|transformers|validators|patchesStrategicMerge)\.\d+|.*\b(path|env|(files|envs|paths)\.\d+))$/iu;
const PLUGIN_FIELD = /^(generators|transformers|validators)\./iu;
const REMOTE = /^([a-z][a-z\d+.-]*:(\/\/|:)|[\w.-]+@[\w.-]+[:/]|github\.com[:/])/i;

export async function buildKustomization(repository: Repository, context: RenderContext): Promise<Manifest[]> {
  checkLocations(repository, context);
  const program = context.settings.kustomize?.program ?? 'kustomize';
  const env = { ...bareEnvironment(context.env), GIT_TERMINAL_PROMPT: '0', GIT_ALLOW_PROTOCOL: 'https:http:ssh' };
  const { ok, stdout, stderr } = await run(program, ['build', '.'], {
    cwd: repository.directory,
    env,
    signal: context.signal,
    // For a remote base, ssh may ask for a passphrase or about a new host.
    mayPrompt: context.application.caller === 'person' && (isatty(0) || isatty(2)),
  });
  // No reference has been resolved yet, so the message cannot hold a secret.
  if (!ok) throw new PurserError('program', `Kustomize failed: ${stderr.trim()}`, 'Correct the kustomization.');
  return readManifests(stdout.toString(), 'the output of Kustomize');
}

/** Kustomize keeps files inside their kustomization's folder, but follows a base anywhere. */
function checkLocations(repository: Repository, context: RenderContext): void {
  const failures = new Failures();
  const visited = new Set<string>();

  /** `yieldsPlugins`: the folder's resources are the settings of generators or transformers, which name files too. */
  const checkFolder = (folder: string, yieldsPlugins: boolean): void => {
    if (visited.has(`${yieldsPlugins}${folder}`)) return;
    visited.add(`${yieldsPlugins}${folder}`);
    for (const file of KUSTOMIZATION_FILES.map((name) => join(folder, name))) {
      failures.attempt(() => {
        for (const [field, location] of readYaml(repository.confineFolder(file)).flatMap(locationsIn)) {
          checkAddress(location, context);
          if (!/\bpath$/i.test(field)) follow(location, folder, yieldsPlugins || PLUGIN_FIELD.test(field));
        }
      }, repository.show(file));
    }
  };

  const follow = (location: string, folder: string, isPlugin: boolean): void => {
    const target = resolve(folder, location);
    const real = existsSync(target) ? repository.confineFolder(target) : undefined;
    const isFolder = real !== undefined && statSync(real).isDirectory();
    if (isFolder) checkFolder(real, isPlugin);
    if (!isPlugin) return;
    const configs = [
      ...(real && !isFolder ? readYaml(real) : []),
      ...(/:\s|^\s*\{/.test(location) ? parseYaml(location) : []),
    ];
    for (const [, inner] of configs.flatMap(locationsIn)) checkAddress(inner, context);
  };

  checkFolder(repository.directory, false);
  failures.throwIfAny();
}

function locationsIn(document: Value): [field: string, location: string][] {
  return [...scalars(document)].flatMap(([path, value]): [string, string][] => {
    const field = path.join('.');
    if (typeof value !== 'string' || !LOCATION_FIELD.test(field)) return [];
    return [[field, /files\.\d+$/iu.test(field) ? value.slice(value.indexOf('=') + 1) : value]];
  });
}

function checkAddress(location: string, { settings }: RenderContext): void {
  if (/^(git::)?file:/i.test(location)) {
    throw new PurserError('outside-repository', `${location} is a file URL`, 'Use a path inside the repository.');
  }
  if (REMOTE.test(location)) checkRemote(settings, location);
}

function readYaml(path: string): Value[] {
  const bytes = readInput(path);
  return bytes ? parseYaml(decodeFile(bytes)) : [];
}
