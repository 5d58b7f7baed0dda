import { posix } from 'node:path';
import { ENTRY, GIT_FILES, GIT_FILES_RESPONSE, METHODS, REQUEST, SOURCE } from '../../argocd/protocol.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { memo } from '../../lib/memo.ts';
import type { Call } from '../grpc/call.ts';
import { Message } from '../grpc/message.ts';

/** The files of the repository that is being rendered. The gateway has no checkout, so it asks the repo-server. */
export class GitFiles {
  /** The commit that was rendered, once that is known. Until then, files come from the revision in the request. */
  commit: string | undefined;
  readonly #files = new Map<string, Promise<Buffer | undefined>>();

  constructor(
    private readonly call: Call,
    private readonly request: Message,
  ) {}

  /** A file by its path from the application's folder, or with a leading slash from the root; undefined if absent. */
  read(path: string): Promise<Buffer | undefined> {
    return memo(this.#files, path, () => this.#fetch(path));
  }

  async #fetch(written: string): Promise<Buffer | undefined> {
    const { request } = this;
    const source = request.message(REQUEST.source) ?? Message.EMPTY;
    if (!isInGit(source)) {
      const message = `the gateway cannot read ${written}, since this source is not a Git repository`;
      throw new PurserError('reference', message, 'Keep the secret in another store, or the chart in Git.');
    }
    const folder = written.startsWith('/') ? '' : source.text(SOURCE.path);
    const path = pathInRepository(posix.join('.', folder, written), written);
    const files = await fetchFiles(this.call, {
      repo: request.all(REQUEST.repo),
      revision: this.commit || request.text(REQUEST.revision) || source.text(SOURCE.targetRevision),
      pattern: literalPattern(path),
      noRevisionCache: request.flag(REQUEST.noRevisionCache),
    });
    return files.get(path);
  }
}

export function isInGit(source: Message): boolean {
  return !source.text(SOURCE.chart) && !source.text(SOURCE.repoUrl).startsWith('oci://');
}

/** `path` in its plainest form, from the repository's root. `written` is for the message. */
export function pathInRepository(path: string, written: string): string {
  const plain = posix.join('.', path);
  if (!/^\.\.(\/|$)/.test(plain)) return plain;
  throw new PurserError('outside-repository', `${written} leads outside the repository`, 'Move the file into it.');
}

/** The glob that matches only `path`. */
export function literalPattern(path: string): string {
  return path.replace(/[*?[\]{}\\]/g, '\\$&');
}

interface FileQuery {
  /** With its credentials. */
  repo: Buffer[];
  revision: string;
  pattern: string;
  noRevisionCache?: boolean;
}

/** The files that match a glob, by their paths. */
export async function fetchFiles(
  call: Call,
  { repo, revision, pattern, noRevisionCache = false }: FileQuery,
): Promise<Map<string, Buffer>> {
  const query = Message.EMPTY.with(GIT_FILES.repo, repo)
    // The repo-server's own setting, which it does not apply to this call.
    .with(GIT_FILES.submodules, process.env.ARGOCD_GIT_MODULES_ENABLED !== 'false')
    .with(GIT_FILES.revision, revision)
    .with(GIT_FILES.path, pattern)
    // Without this, the repo-server follows a symbolic link out of the repository.
    .with(GIT_FILES.newGlobbing, true)
    .with(GIT_FILES.noRevisionCache, noRevisionCache);
  const files = (await call.ask(METHODS.gitFiles, query)).messages(GIT_FILES_RESPONSE.files);
  return new Map(files.map((file) => [file.text(ENTRY.name), file.all(ENTRY.value).at(-1) ?? Buffer.alloc(0)]));
}
