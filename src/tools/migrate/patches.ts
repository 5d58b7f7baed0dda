// Kustomize's patches of Applications. A patch replaces a list whole, so neither it nor its base can change alone.
import { BLOCKS } from '../../argocd/renderer.ts';
import type { DeclaredApplication } from '../repository/setup.ts';
import { refusal } from './refusal.ts';

const BY_HAND = 'Migrate the output of `kustomize build`, and carry the change over to the base and its patches.';

export class Patches {
  readonly #patches: Set<DeclaredApplication>;
  readonly #patched: Set<string>;

  /** A patch names no repository, and either no folder or an Application that has one. */
  constructor(applications: readonly DeclaredApplication[]) {
    const has = ({ sources }: DeclaredApplication, ...keys: string[]): boolean =>
      sources.some((source) => keys.some((key) => source.at(key).exists));
    const objects = applications.filter(({ holder }) => holder.text('kind'));
    const bases = new Set(objects.filter((each) => has(each, 'repoURL')).map(identityOf));
    const patches = objects.filter(
      (each) => !has(each, 'repoURL') && (!has(each, 'path', 'chart') || bases.has(identityOf(each))),
    );
    this.#patches = new Set(patches);
    this.#patched = new Set(patches.filter((each) => has(each, ...BLOCKS)).map(identityOf));
  }

  check(application: DeclaredApplication): void {
    if (this.#patches.has(application)) throw refusal('the source has no repoURL, so this is a patch', BY_HAND);
    if (this.#patched.has(identityOf(application))) throw refusal('a patch also sets the source', BY_HAND);
  }
}

function identityOf({ kind, name }: DeclaredApplication): string {
  return `${kind} ${name}`;
}
