// The files that a `helm:` block names in other sources, as `$values/prod.yaml`. Argo CD gives a plugin none of them.

import { posix } from 'node:path';
import { buildVariable, replaceVariables } from '../../../argocd/build-variables.ts';
import type { ParcelFile } from '../../../argocd/parcel.ts';
import {
  APPLICATION,
  ENTRY,
  METHODS,
  REF_TARGET,
  REPOSITORY,
  REQUEST,
  RESOLVE,
  SOURCE,
} from '../../../argocd/protocol.ts';
import { Failures, PurserError } from '../../../lib/errors/error.ts';
import { memo } from '../../../lib/memo.ts';
import { inGlobOrder, missingFile } from '../../../render/helm/program/value-files.ts';
import { Message } from '../../grpc/message.ts';
import { fetchFiles, literalPattern, pathInRepository } from '../git-files.ts';
import type { ManifestCall } from '../manifest-call.ts';
import { variablesOf } from '../request/variables.ts';

interface Located {
  /** `$values` */
  ref: string;
  target: Message;
  path: string;
}

export class RefFiles {
  readonly #targets: Map<string, Message | undefined>;
  readonly #commits = new Map<string, Promise<string>>();

  constructor(private readonly exchange: ManifestCall) {
    const entries = exchange.request.messages(REQUEST.refSources);
    this.#targets = new Map(entries.map((entry) => [entry.text(ENTRY.name), entry.message(ENTRY.value)]));
  }

  get hasFetched(): boolean {
    return this.#commits.size > 0;
  }

  /** `entries`, with the files in place of those in other sources. As in Argo CD, no file counts twice. */
  async valueFiles(entries: readonly string[], ignoreMissing: boolean): Promise<ParcelFile[]> {
    const located = entries.map((entry) => this.#locate(entry));
    const isGlob = ({ path }: Located): boolean => /[*?[]/.test(path);
    const identify = ({ target }: Located, path: string): string => `${urlOf(target)}\0${path}`;
    const named = new Set(located.map((each) => each && !isGlob(each) && identify(each, each.path)));
    const fetched = await Promise.all(
      located.map((each) => each && this.#fetch(each, isGlob(each) ? each.path : literalPattern(each.path))),
    );

    const seen = new Set<string>();
    const failures = new Failures();
    const files = entries.flatMap((entry, index): ParcelFile[] => {
      const [place, matches] = [located[index], fetched[index]];
      if (!place || !matches) return [entry];
      if (matches.size === 0 && !ignoreMissing) failures.add(missingFile(entry));
      return inGlobOrder([...matches.keys()]).flatMap((path) => {
        const id = identify(place, path);
        if (seen.has(id) || (isGlob(place) && named.has(id))) return [];
        seen.add(id);
        return parcelFile(place, path, matches.get(path) as Buffer);
      });
    });
    failures.throwIfAny();
    return files;
  }

  /** The file of a file parameter, or `entry` itself if that is in the chart's own source. */
  async parameterFile(entry: string): Promise<ParcelFile> {
    const place = this.#locate(entry);
    if (!place) return entry;
    const content = (await this.#fetch(place, literalPattern(place.path))).get(place.path);
    if (!content) throw missingFile(entry);
    return parcelFile(place, place.path, content);
  }

  #locate(entry: string): Located | undefined {
    const [ref = '', ...steps] = entry.split('/');
    const target = this.#targets.get(ref);
    if (!target) {
      if (!/^\$(?!ARGOCD_APP_)[\w-]+$/.test(ref)) return undefined;
      const next = `Add a source with \`ref: ${ref.slice(1)}\`. Uploaded files are rendered without the other sources.`;
      throw new PurserError('input', `${entry} names a source that the Application does not have`, next);
    }
    if (target.text(REF_TARGET.chart) || urlOf(target).startsWith('oci://')) {
      throw new PurserError('input', `${entry} names a source that is not a Git repository`, 'Keep the file in Git.');
    }
    return { ref, target, path: pathInRepository(this.#expand(posix.join('.', ...steps), entry), entry) };
  }

  #expand(path: string, entry: string): string {
    const { request, context } = this.exchange;
    const url = request.message(REQUEST.repo)?.text(REPOSITORY.url);
    const variables = variablesOf(context.application, request.message(REQUEST.source) ?? Message.EMPTY, url);
    return replaceVariables(path, (name) => {
      if (!/^ARGOCD_APP_REVISION(_SHORT(_8)?)?$/.test(name)) return buildVariable(name, variables) ?? '';
      const message = `${entry} is fetched before the revision is known`;
      throw new PurserError('input', message, 'Use $ARGOCD_APP_SOURCE_TARGET_REVISION.');
    });
  }

  /** All files of one source come from one commit, also while its branch moves. */
  async #fetch({ ref, target }: Located, pattern: string): Promise<Map<string, Buffer>> {
    const revision = await memo(this.#commits, ref, () => this.#resolve(target));
    return fetchFiles(this.exchange.call, { repo: target.all(REF_TARGET.repo), revision, pattern });
  }

  async #resolve(target: Message): Promise<string> {
    const { call, request } = this.exchange;
    const revision = target.text(REF_TARGET.targetRevision);
    if (/^[0-9a-f]{40}$/i.test(revision)) return revision;
    const spec = Message.EMPTY.with(APPLICATION.source, Message.EMPTY.with(SOURCE.repoUrl, urlOf(target)));
    const query = Message.EMPTY.with(RESOLVE.repo, target.all(REF_TARGET.repo))
      .with(RESOLVE.application, Message.EMPTY.with(APPLICATION.spec, spec))
      .with(RESOLVE.revision, revision)
      .with(RESOLVE.noRevisionCache, request.flag(REQUEST.noRevisionCache) || request.flag(REQUEST.noCache));
    return (await call.ask(METHODS.resolveRevision, query)).text(RESOLVE.commit);
  }
}

function urlOf(target: Message): string {
  return target.message(REF_TARGET.repo)?.text(REPOSITORY.url) ?? '';
}

function parcelFile({ ref }: Located, path: string, content: Buffer): ParcelFile {
  return { name: `${ref}/${path}`, content: content.toString('base64') };
}
