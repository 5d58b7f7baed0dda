import { posix } from 'node:path';
import { memo } from '../async/memo.ts';
import { PurserError } from '../errors/error.ts';
import type { Call } from './grpc/call.ts';
import { Message } from './grpc/message.ts';
import { ENTRY, GIT_FILES, GIT_FILES_RESPONSE, METHODS, REQUEST, SOURCE } from './protocol.ts';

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
    if (source.text(SOURCE.chart) || source.text(SOURCE.repoUrl).startsWith('oci://')) {
      const message = `the gateway cannot read ${written}, since this source is not a Git repository`;
      throw new PurserError('reference', message, 'Keep the secret in another store, or the chart in Git.');
    }
    const path = posix.join('.', written.startsWith('/') ? '' : source.text(SOURCE.path), written);
    if (/^\.\.(\/|$)/.test(path)) {
      throw new PurserError('outside-repository', `${written} leads outside the repository`, 'Move the file into it.');
    }
    const query = Message.EMPTY.with(GIT_FILES.repo, request.all(REQUEST.repo))
      .with(GIT_FILES.revision, this.commit || request.text(REQUEST.revision) || source.text(SOURCE.targetRevision))
      .with(GIT_FILES.path, path)
      .with(GIT_FILES.noRevisionCache, request.flag(REQUEST.noRevisionCache));
    const files = (await this.call.ask(METHODS.gitFiles, query)).messages(GIT_FILES_RESPONSE.files);
    // The repo-server takes the path for a pattern.
    const file = files.find((entry) => entry.text(ENTRY.name) === path);
    return file && (file.all(ENTRY.value).at(-1) ?? Buffer.alloc(0));
  }
}
