// Whether a checkout's working tree can stand for the revision that a source names.

import { PurserError } from '../../lib/errors/error.ts';
import { memo, once } from '../../lib/memo.ts';
import { scalars, textAt, type ValueMap } from '../../lib/yaml/value.ts';

/** What Git prints in the checkout, or undefined if it fails. */
type Git = (...args: string[]) => Promise<string | undefined>;

/** Where work is merged to. */
const TRUNK = /^(HEAD|main|master)$/;
/** A path from the root, or through a parent folder. */
const LEADS_OUTSIDE = /^\/|\.\.\//;

export class Revisions {
  readonly #commits = new Map<string, Promise<string | undefined>>();
  readonly #branch = once(async () => (await this.git('branch', '--show-current'))?.trim());

  constructor(private readonly git: Git) {}

  /** The working tree is what its own branch will become, and a trunk that it is ahead of. All else is compared. */
  async check(source: ValueMap): Promise<void> {
    const revision = textAt(source, 'targetRevision') || 'HEAD';
    const name = revision.replace(/^refs\/heads\//, '');
    if (name === (await this.#branch())) return;

    const commit = await memo(this.#commits, name, () => this.#find(name));
    if (TRUNK.test(name) && (!commit || (await this.#succeeds('merge-base', '--is-ancestor', commit, 'HEAD')))) return;
    const next = `Give --repo a checkout of ${revision}, such as one made by \`git worktree add\`.`;
    if (!commit) throw new PurserError('input', `the checkout does not have the revision ${revision}`, next);
    if (!(await this.#succeeds('diff-tree', '-r', '--quiet', commit, 'HEAD', '--', await this.#reachOf(source))))
      throw new PurserError('input', `the checkout differs from the revision ${revision}`, next);
  }

  /** Argo CD sees the remote's branch, so that comes before the local one. */
  async #find(name: string): Promise<string | undefined> {
    const isExact = /^([0-9a-f]{7,64}$|refs\/)/.test(name);
    const refs = ['remotes/origin', 'heads', 'tags'].map((kind) => `refs/${kind}/${name}`);
    for (const ref of isExact ? [name] : refs) {
      const commit = await this.git('rev-parse', '--verify', '--quiet', `${ref}^{commit}`);
      if (commit) return commit.trim();
    }
    return undefined;
  }

  /** The source's folder, or the whole checkout if a value file, a base or a dependency may lie elsewhere. */
  async #reachOf({ path, repoURL, ...blocks }: ValueMap): Promise<string> {
    const folder = `./${path ?? ''}`;
    const lists = [`${folder}/*ustomization*`, `${folder}/*Chart.yaml`];
    const leaves =
      [...scalars(blocks)].some(([, value]) => LEADS_OUTSIDE.test(`${value}`)) ||
      (await this.#succeeds('grep', '--quiet', '-F', '../', 'HEAD', '--', ...lists));
    return leaves ? '.' : folder;
  }

  async #succeeds(...args: string[]): Promise<boolean> {
    return (await this.git(...args)) !== undefined;
  }
}
