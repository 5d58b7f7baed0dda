import { statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { allowedRemotes, secretsIn } from '../../access/projects/policy.ts';
import type { Settings } from '../../access/settings/schema.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { listFolder, readInput } from '../../lib/files/read.ts';
import { Repository } from '../../lib/files/repository.ts';
import { Scratch, writeWithFolders } from '../../lib/files/scratch.ts';
import { withoutLogin } from '../../lib/mask.ts';
import { memo, once } from '../../lib/memo.ts';
import { bareEnvironment, type Environment, run } from '../../lib/process/run.ts';
import { deadline } from '../../lib/time.ts';
import { listAt, textAt, type Value, type ValueMap, valueAt } from '../../lib/yaml/value.ts';
import { RenderContext } from '../../render/context.ts';
import { unpackArchive } from '../../render/helm/program/archive.ts';
import { Chart } from '../../render/helm/program/chart.ts';
import { withDependencies } from '../../render/helm/program/dependencies.ts';
import { Revisions } from './render-revision.ts';

export interface CheckoutOptions {
  /** The programs, the chart repositories and the defaults for options. Stores, clusters and state are never used. */
  settings?: Settings;
  env: Environment;
}

/** A local Git checkout, from which Applications are rendered. It is only read, and the state lasts until disposal. */
export class Checkout implements Disposable {
  readonly scratch = new Scratch();
  readonly settings: Settings;
  readonly env: Environment;
  readonly #repository: Repository;
  readonly #charts = new Map<string, Promise<Repository>>();
  readonly #revisions = new Revisions((...args) => this.#git(...args));
  readonly #remotes = once(async () => (await this.#git('remote', '-v'))?.match(/(?<=\t)\S+/g) ?? []);

  constructor(root: string, { settings = {}, env }: CheckoutOptions) {
    if (!statSync(root, { throwIfNoEntry: false })?.isDirectory())
      throw new PurserError('input', `${root} is not a folder`, 'Give --repo the root of a checkout.');
    this.#repository = new Repository(root, root, false, 'Give --repo the root of the checkout.');
    this.env = env;
    const { tenancy, stores, clusters, ...rest } = settings;
    this.settings = {
      ...rest,
      allowRemote: allowedRemotes(settings),
      tenancy: { mode: 'single', secretsIn: secretsIn(settings) },
      state: { directory: this.scratch.newPath('state') },
    };
  }

  /** The folder of one of the sources in `spec`. Throws if that is not at hand. */
  async folderOf(source: ValueMap, spec: Value | undefined): Promise<Repository> {
    const [url = '', path = '', chart, revision = ''] = ['repoURL', 'path', 'chart', 'targetRevision'].map((key) =>
      textAt(source, key),
    );
    if (chart) return memo(this.#charts, `${url} ${chart} ${revision}`, () => this.#pull(url, chart, revision));
    if (!(await this.#holds(url, spec)))
      throw notAtHand(`${withoutLogin(url)} is not known to be the repository of --repo`);

    const { root, rootHint } = this.#repository;
    const directory = this.#repository.locate(path);
    if (!statSync(directory, { throwIfNoEntry: false })?.isDirectory())
      throw notAtHand(
        `the checkout has no folder ${path}`,
        "Correct the source's path, or give --repo the root of its checkout.",
      );
    await this.#revisions.check(source);
    return new Repository(root, directory, false, rootHint);
  }

  /** A checkout without a remote is taken for the Application's repository, if that names only one. */
  async #holds(url: string, spec: Value | undefined): Promise<boolean> {
    const remotes = await this.#remotes();
    if ([...remotes, this.#repository.root].map(identityOf).includes(identityOf(url))) return true;
    const sources = listAt(spec, 'sources').filter((source) => !valueAt(source, 'chart'));
    const isOnly = sources.every((source) => identityOf(textAt(source, 'repoURL') ?? '') === identityOf(url));
    return remotes.length === 0 && isOnly && !url.startsWith('oci://');
  }

  /** Fetched as the dependency of an empty chart, so that `helm.repositories` and `allowRemote` hold. */
  async #pull(url: string, name: string, version: string): Promise<Repository> {
    if (url.startsWith('file:')) throw notAtHand(`${url} is not a chart repository`);
    const dependency = { name, version: version || '*', repository: url.includes('://') ? url : `oci://${url}` };
    const folder = this.scratch.newPath('chart');
    const metadata = { apiVersion: 'v2', name: 'download', version: '1.0.0', dependencies: [dependency] };
    writeWithFolders(join(folder, 'Chart.yaml'), JSON.stringify(metadata));
    const repository = new Repository(folder, folder);
    const context = RenderContext.open(this.settings, { caller: 'person', options: {} }, this.env);
    const { directory } = await withDependencies(
      await Chart.load(repository, folder),
      repository,
      context,
      this.scratch,
    ).catch((error) => {
      // The user knows of no dependency, so Helm's words about one would mislead.
      if (!(error instanceof PurserError) || error.code !== 'program') throw error;
      const next =
        'Check repoURL, chart and targetRevision, and that Helm is installed. Credentials go under helm.repositories in the settings.';
      throw notAtHand(`the chart ${name} cannot be downloaded`, next);
    });

    const [archive = ''] = listFolder(join(directory, 'charts'));
    const files = await unpackArchive(readInput(join(directory, 'charts', archive)) ?? Buffer.alloc(0), archive);
    for (const [path, content] of files) writeWithFolders(repository.locate(join('unpacked', path)), content);
    const root = join(
      folder,
      'unpacked',
      dirname([...files.keys()].find((path) => /^[^/]+\/Chart\.yaml$/.test(path)) ?? ''),
    );
    return new Repository(root, root);
  }

  /** Undefined if Git fails, as it does outside a checkout. */
  async #git(...args: string[]): Promise<string | undefined> {
    const { root } = this.#repository;
    const env = { ...bareEnvironment(this.env), HOME: this.env.HOME };
    const { ok, stdout } = await run('git', args, { cwd: root, env, signal: deadline(30) });
    return ok ? stdout.toString() : undefined;
  }

  [Symbol.dispose](): void {
    this.scratch[Symbol.dispose]();
  }
}

/** The same for a repository's HTTPS and SSH addresses. */
function identityOf(url: string): string {
  return url
    .toLowerCase()
    .replace(/^([a-z+]+:\/\/)?([^/@]*@)?/, '')
    .replace(/^([^/:]+):(\d+\/)?/, '$1/')
    .replace(/(?<!\/)\/+$/, '')
    .replace(/\.git$/, '');
}

function notAtHand(message: string, next = 'Give --repo a checkout of that source.'): PurserError {
  return new PurserError('input', message, next);
}
