// Turns a Kapitan reference into one to a configured Vault store, so that all else treats it like any other.
import { isAbsolute, join } from 'node:path';
import type { Settings } from '../access/settings/schema.ts';
import { failuresOf, PurserError } from '../lib/errors/error.ts';
import { HOW_TO_ADD_VAULT } from '../lib/errors/hints.ts';
import { readInput } from '../lib/files/read.ts';
import { Repository } from '../lib/files/repository.ts';
import { decodeFile } from '../lib/yaml/text.ts';
import type { StoreContext } from '../stores/store.ts';
import { parseRefFile, type RefFile } from '../syntax/references/ref-file.ts';
import { invalidReference, type Reference } from '../syntax/references/reference.ts';

/** Where a Project Syn catalog keeps its ref files. */
const DEFAULT_REFS_PATH = '/refs';

/** `readFile` is for a caller that has no checkout. */
export async function followRefFile(
  reference: Reference,
  { context, repository }: StoreContext,
  readFile?: (path: string) => Promise<Buffer | undefined>,
): Promise<Reference> {
  const folder = context.options.refsPath ?? DEFAULT_REFS_PATH;
  const shown = join(folder, reference.path);
  const bytes = readFile ? await readFile(shown) : readFromCheckout(repository, folder, reference.path);
  if (!bytes) {
    const next = 'Commit it, or name the refs folder with --refs-path or the option refsPath.';
    throw invalidReference(`the ref file ${shown} does not exist`, next);
  }
  try {
    const file = parseRefFile(reference, decodeFile(bytes));
    return { ...file.target, store: storeFor(file, context.settings) };
  } catch (error) {
    throw new AggregateError(failuresOf(error).map((failure) => failure.at(shown)));
  }
}

function readFromCheckout(repository: Repository, folder: string, path: string): Buffer | undefined {
  const refs = repository.confineFolder(join(isAbsolute(folder) ? repository.root : repository.directory, folder));
  // Without a checkout the folder may be anywhere, and is then itself the limit.
  const limit = repository.isGuess ? new Repository(refs, refs) : repository;
  return readInput(limit.confine(join(refs, path), join(folder, path)), join(folder, path));
}

/** A ref file only picks among the operator's stores. The login and the TLS settings are always the store's. */
function storeFor({ address, namespace }: RefFile, { stores = {} }: Settings): string {
  const vaults = Object.entries(stores).flatMap(([name, store]) => ('address' in store ? [{ name, ...store }] : []));
  const atAddress = vaults.filter((vault) => address === undefined || canonical(vault.address) === canonical(address));
  const inNamespace = atAddress.filter((vault) => trimSlashes(vault.namespace) === trimSlashes(namespace));
  // As in Kapitan, what the file leaves out comes from the surroundings.
  const fitting = namespace !== undefined || (address && inNamespace.length > 0) ? inNamespace : atAddress;
  const chosen = fitting.find(({ name }) => name === 'vault') ?? fitting[0];
  if (chosen) return chosen.name;

  if (address === undefined && vaults.length === 0) {
    throw new PurserError('settings', 'no Vault is configured', HOW_TO_ADD_VAULT);
  }
  const [what, variable] =
    atAddress.length > 0
      ? [`the Vault namespace ${JSON.stringify(namespace)}`, 'VAULT_NAMESPACE']
      : [`the Vault at ${canonical(address ?? '') || 'an address that is no URL'}`, 'VAULT_ADDR'];
  throw new PurserError(
    'policy',
    `the ref file names ${what}, which the operator has not allowed`,
    `If it is to get the token, set ${variable} to it, or add a store for it to the settings file.`,
  );
}

function canonical(address: string): string {
  if (!/^https?:/i.test(address) || !URL.canParse(address)) return '';
  const { origin, pathname } = new URL(address);
  return origin + pathname.replace(/(?<!\/)\/+$/, '');
}

function trimSlashes(namespace = ''): string {
  return namespace.split('/').filter(Boolean).join('/');
}
