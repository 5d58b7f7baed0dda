import { ageIdentities } from '../../access/settings/age.ts';
import type { SopsSettings } from '../../access/settings/schema.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { readInput } from '../../lib/files/read.ts';
import { memo } from '../../lib/memo.ts';
import { decodeFile } from '../../lib/yaml/text.ts';
import type { Address } from '../../syntax/references/reference.ts';
import type { Absent, Found, Store, StoreContext } from '../store.ts';
import { decryptSops } from './decrypt.ts';

/** SOPS files in the application's repository, encrypted with age. */
export class SopsStore implements Store {
  readonly parameters = [];
  readonly hasVersions = false;
  readonly #reads = new Map<string, Promise<Found | Absent>>();

  constructor(
    private readonly settings: SopsSettings,
    private readonly context: StoreContext,
  ) {}

  async read({ path }: Address): Promise<Found | Absent> {
    const { repository, checkPath } = this.context;
    const file = repository.locate(path);
    checkPath?.(/(^|\/)\.\.(\/|$)/.test(path) ? repository.show(file) : path);
    return memo(this.#reads, file, () => openSopsFile(readInput(file, path), path, this.settings));
  }
}

/** `bytes` is undefined if the file does not exist. */
export async function openSopsFile(
  bytes: Buffer | undefined,
  path: string,
  settings: SopsSettings,
): Promise<Found | Absent> {
  if (bytes) return { content: await decryptSops(decodeFile(bytes), ageIdentities(settings)), isSecret: true };
  const next = "Commit it, or correct the path: it starts at the application's folder.";
  return { absent: new PurserError('absent', `the SOPS file ${path} does not exist`, next) };
}
