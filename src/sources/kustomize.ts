import { existsSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Failures, PurserError } from '../errors/error.ts';
import { type Repository, readInput } from '../files/repository.ts';
import type { Manifest } from '../manifests/manifest.ts';
import { readManifests } from '../manifests/read.ts';
import { bareEnvironment, run } from '../process/run.ts';
import { checkRemote } from '../tenancy/policy.ts';
import type { Tenant } from '../tenancy/tenant.ts';
import { parseYaml } from '../yaml/parse.ts';
import { decodeFile } from '../yaml/text.ts';
import { scalars, type Value } from '../yaml/value.ts';
import { KUSTOMIZATION_FILES } from './files.ts';

/** The fields that name a file or a folder. Kustomize reads field names without regard to case. */
const LOCATION_FIELD =
  /^((resources|bases|components|crds|configurations|generators|transformers|validators|patchesStrategicMerge)\.\d+|.*\b(path|env|(files|envs|paths)\.\d+))$/i;
const PLUGIN_FIELD = /^(generators|transformers|validators)\./i;
const REMOTE = /^([a-z][a-z\d+.-]*:(\/\/|:)|[\w.-]+@[\w.-]+[:/]|github\.com[:/])/i;

export async function buildKustomization(repository: Repository, tenant: Tenant): Promise<Manifest[]> {
  checkLocations(repository, tenant);
  const program = tenant.settings.kustomize?.program ?? 'kustomize';
  const env = { ...bareEnvironment(tenant.env), GIT_TERMINAL_PROMPT: '0', GIT_ALLOW_PROTOCOL: 'https:http:ssh' };
  const { ok, stdout, stderr } = await run(program, ['build', '.'], {
    cwd: repository.directory,
    env,
    signal: tenant.signal,
  });
  // No reference has been resolved yet, so the message cannot hold a secret.
  if (!ok) throw new PurserError('program', `Kustomize failed: ${stderr.trim()}`, 'Correct the kustomization.');
  return readManifests(stdout.toString(), 'the output of Kustomize');
}

/** Kustomize keeps files inside their kustomization's folder, but follows a base anywhere. */
function checkLocations(repository: Repository, tenant: Tenant): void {
  const failures = new Failures();
  const folders = new Set([repository.directory]);

  const checkDocument = (document: Value, folder: string, depth: number): void => {
    for (const [path, value] of scalars(document)) {
      const field = path.join('.');
      if (typeof value !== 'string' || !LOCATION_FIELD.test(field)) continue;
      const location = /files\.\d+$/i.test(field) ? value.slice(value.indexOf('=') + 1) : value;
      const target = resolve(folder, location.slice(0, 1000));
      const isPlugin = depth === 0 && PLUGIN_FIELD.test(field);
      if (location.includes('\n')) {
        if (isPlugin) for (const inline of parseYaml(location)) checkDocument(inline, folder, depth + 1);
      } else if (/^(git::)?file:/i.test(location)) {
        throw new PurserError('outside-repository', `${location} is a file URL`, 'Use a path inside the repository.');
      } else if (REMOTE.test(location)) {
        checkRemote(tenant.settings, location);
      } else if (existsSync(target) && !/\bpath$/i.test(field)) {
        const real = repository.confineFolder(target);
        if (statSync(real).isDirectory()) folders.add(real);
        else if (isPlugin) for (const config of readYaml(real)) checkDocument(config, folder, depth + 1);
      }
    }
  };

  for (const folder of folders) {
    for (const file of KUSTOMIZATION_FILES.map((name) => join(folder, name))) {
      const check = (): void => {
        for (const document of readYaml(repository.confineFolder(file))) checkDocument(document, folder, 0);
      };
      failures.attempt(check, repository.show(file));
    }
  }
  failures.throwIfAny();
}

function readYaml(path: string): Value[] {
  const bytes = readInput(path);
  return bytes ? parseYaml(decodeFile(bytes)) : [];
}
