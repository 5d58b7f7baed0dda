// What `render`, `generate` and `refs` share: a person may run them, or a plugin of the operator's own making.
import { statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { type ApplicationIdentity, applicationFromArgoCd } from '../argocd/identity.ts';
import { PurserError } from '../lib/errors/error.ts';
import { Repository } from '../lib/files/repository.ts';
import type { Source } from '../render/source.ts';
import { readStandardInput } from './streams.ts';

export function isUnderArgoCd(): boolean {
  return applicationFromArgoCd(process.env).name !== undefined;
}

/** The application that the flags describe. No flag overrides what Argo CD says about its identity. */
export function applicationWith(given: Partial<ApplicationIdentity> = {}): ApplicationIdentity {
  const fromArgoCd = applicationFromArgoCd(process.env);
  return {
    project: fromArgoCd.project ?? given.project,
    name: fromArgoCd.name ?? given.name,
    namespace: given.namespace ?? fromArgoCd.namespace,
    revision: given.revision ?? fromArgoCd.revision,
    caller: isUnderArgoCd() ? fromArgoCd.caller : 'person',
    isLive: given.isLive,
    options: given.options ?? {},
  };
}

export function isFolder(path: string): boolean {
  return path !== '-' && (statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false);
}

/** `path`, or the folder that holds it. */
export function folderOf(path: string): string {
  return resolve(isFolder(path) ? path : dirname(path));
}

/** A person's repository: the one that `--repo-root` names, else the checkout around `path`. */
export function repositoryAround(path: string, root?: string): Repository {
  return root === undefined ? Repository.around(folderOf(path)) : new Repository(root, folderOf(path));
}

export async function standardInputSource({ mayBeEmpty = false } = {}): Promise<Source> {
  const content = await readStandardInput();
  if (content.length > 0 || mayBeEmpty) return { type: 'stream', name: 'the standard input', content };
  const next =
    'The command before the pipe has probably failed. An empty result would make Argo CD prune the application.';
  throw new PurserError('input', 'the standard input is empty', next);
}
