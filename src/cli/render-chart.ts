import { resolve } from 'node:path';
import { splitName } from '../argocd/identity.ts';
import { Failures } from '../lib/errors/error.ts';
import { readInput } from '../lib/files/read.ts';
import { isInside, type Repository } from '../lib/files/repository.ts';
import { isReference, missingFile } from '../render/helm/run/value-files.ts';
import { type HelmSource, parseKubeVersion, type ValueFile } from '../render/source.ts';
import { assignments } from './assignments.ts';
import { isUnderArgoCd } from './invocation.ts';
import type { Flags } from './render-flags.ts';

/** The chart that the flags of `purser render` describe. */
export function helmSource(flags: Flags, repository: Repository): HelmSource {
  const failures = new Failures();
  // A person may name any file of theirs, but a link inside the repository is the repository's doing.
  const read = (name: string, mayBeMissing = false): Buffer | undefined =>
    failures.attempt(() => {
      const isTrusted = !isUnderArgoCd() && !isInside(repository.root, resolve(name));
      const content = readInput(isTrusted ? name : repository.confine(resolve(name), name), name);
      if (!content && !mayBeMissing) throw missingFile(name);
      return content;
    });
  const valueFile = (name: string): ValueFile[] => {
    if (isReference(name)) return [{ reference: name }];
    const content = read(name, flags['ignore-missing-value-files']);
    return content ? [{ name, content }] : [];
  };

  const source: HelmSource = {
    type: 'helm',
    releaseName: flags['release-name'] ?? splitName(process.env.ARGOCD_APP_NAME || flags.app || 'release-name').name,
    namespace: flags.namespace ?? process.env.ARGOCD_APP_NAMESPACE,
    kubeVersion: parseKubeVersion(flags['kube-version']),
    apiVersions: (flags['api-versions'] ?? []).flatMap((list) => list.split(',')).filter(Boolean),
    valueFiles: (flags.values ?? []).flatMap(valueFile),
    parameters: [
      ...assignments(flags.set).map((assignment) => ({ ...assignment, forceString: false })),
      ...assignments(flags['set-string']).map((assignment) => ({ ...assignment, forceString: true })),
    ],
    fileParameters: assignments(flags['set-file']).map(({ name, value }) => ({
      name,
      content: read(value) ?? Buffer.alloc(0),
    })),
    skipCrds: flags['skip-crds'] ?? false,
    skipTests: flags['skip-tests'] ?? false,
    skipSchemaValidation: flags['skip-schema-validation'] ?? false,
  };
  failures.throwIfAny();
  return source;
}
